"""Versions of the tokeniser and the analyser. What is stored keeps the one that made it."""

from collections.abc import Mapping

from mlcl_plugins.files.errors import InputError, warn

NEWEST_TOKENIZER, NEWEST_ANALYSER = 2, 3


def stored_version(settings: Mapping[str, object], newest: int) -> int:
    version = settings.get("version", 1)
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise InputError(
            f"the stored text was processed by text version {version}, and this mlcl knows up to "
            f"{newest}. Upgrade mlcl."
        )
    return version


def warn_of_mixed_versions(model: str, its_version: int, data_version: int) -> None:
    """The versions agree on most text, so a model stays usable with data of another."""
    if its_version != data_version:
        warn(
            f"{model} has text version {its_version}, and the data has {data_version}, so it may "
            "not know some words. To match them, prepare the data and train the model again."
        )
