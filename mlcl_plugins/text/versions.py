"""Versions of the tokeniser and the analyser. What is stored keeps the one that made it."""

import os
from collections.abc import Mapping

from mlcl_plugins.files.errors import InputError, excerpt, warn

NEWEST = 2
VARIABLE = "MLCL_TEXT_VERSION"


def version_for_new_work() -> int:
    """The newest, unless the environment asks for another."""
    asked = os.environ.get(VARIABLE, "").strip() or str(NEWEST)
    if asked not in map(str, range(1, NEWEST + 1)):
        raise InputError(f"{VARIABLE} is {excerpt(asked)}. Set it to 1 to {NEWEST}, or unset it.")
    return int(asked)


def stored_version(settings: Mapping[str, object]) -> int:
    version = settings.get("version", 1)
    if not isinstance(version, int) or not 1 <= version <= NEWEST:
        raise InputError(
            f"the stored text was processed by text version {version}, and this mlcl knows up to "
            f"{NEWEST}. Upgrade mlcl."
        )
    return version


def version_setting(version: int) -> dict[str, int]:
    """Version 1 goes unnamed, so that its settings are the same whichever mlcl stores them."""
    return {"version": version} if version > 1 else {}


def folder_version(newest: int, text_version: int) -> int:
    """A folder's format version 2 only adds the text version, which version 1 goes without."""
    return 1 if newest == 2 and text_version == 1 else newest


def warn_of_mixed_versions(model: str, its_version: int, data_version: int) -> None:
    """The versions agree on most text, so a model stays usable with data of another."""
    if its_version != data_version:
        warn(
            f"{model} has text version {its_version}, and the data has {data_version}, so it may "
            f"not know some words. To match them, prepare the data with {VARIABLE}={its_version}."
        )
