"""Sort the retrieval recipe's sources by query language, from the CODE= before their paths."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.languages import LANGUAGE_TAG, language_code

_OF_ONE_LANGUAGE = ("parallel", "dictionary", "candidates", "weights")
_SINGLE = ("encoder", "candidates", "glossary")


@dataclass(frozen=True, kw_only=True)
class Language:
    """One query language's options, without their CODE=."""

    tag: str  # as the user wrote it
    parallel: Sequence[tuple[Path, Path]]
    dictionary: Sequence[Path]
    memory: Sequence[Path]
    encoder: str | None
    candidates: Path | None
    weights: Sequence[Path]
    glossary: Path | None
    log: Sequence[Path]
    clicks: Sequence[Path]
    mix: bool | None

    @property
    def code(self) -> str:
        return language_code(self.tag)

    def has_own_source(self) -> bool:
        return bool(self.parallel or self.dictionary or self.memory or self.encoder)

    def is_mixed(self) -> bool:
        return (self.has_own_source() or not self.candidates) if self.mix is None else self.mix


def split_code(value: Any) -> tuple[str | None, Any]:
    """The CODE of CODE=VALUE, and the VALUE. A file that has such a name keeps it."""
    if isinstance(value, tuple):  # of --parallel, whose second file may name its language too
        (code, source), (_, target) = map(split_code, value)
        return code, (source, target)
    code, equals, rest = str(value).partition("=")
    if not (equals and rest and LANGUAGE_TAG.fullmatch(code)) or os.path.lexists(value):
        return None, value
    return code, Path(os.path.expanduser(rest)) if isinstance(value, Path) else rest


def query_languages(
    named: Sequence[str], options: Mapping[str, Sequence[Any]], doc_lang: str, mix: bool | None
) -> list[Language]:
    """Those that are `named`, or else those of the options' codes."""
    split = {name: list(map(split_code, values)) for name, values in options.items()}
    coded = [(name, tag) for name, values in split.items() for tag, _ in values if tag]
    tags: dict[str, str] = {}
    for tag in named or [tag for _, tag in coded] or ["und"]:
        tags.setdefault(language_code(tag), tag)
    for name, tag in coded:
        if language_code(tag) not in tags:
            raise InputError(f"--{name} {tag}= is for no query language. Add --query-lang {tag}.")
    own = language_code(doc_lang)
    if len(tags) > 1 and all(language_code(tag) != own for _, tag in coded):
        tags.pop(own, None)  # which every bundle serves
    for name in _OF_ONE_LANGUAGE if len(tags) > 1 else ():
        if any(tag is None for tag, _ in split[name]):
            raise InputError(
                f"with several query languages, --{name} must say which it is for. "
                f"Put a code before its path, as in --{name} {next(iter(tags))}=PATH."
            )
    return [Language(tag=tag, mix=mix, **_own_options(split, code)) for code, tag in tags.items()]


def _own_options(split: Mapping[str, list[tuple[str | None, Any]]], code: str) -> dict[str, Any]:
    """What has no code is for every language. Where only one value fits, a language's own wins."""
    options: dict[str, Any] = {}
    for name, values in split.items():
        own = [value for tag, value in values if tag and language_code(tag) == code]
        shared = [value for tag, value in values if not tag]
        if name not in _SINGLE:
            options[name] = (*shared, *own)
        elif len(own or shared) > 1:
            raise InputError(f"--{name} is given twice for one language. Give one.")
        else:
            options[name] = next(iter(own or shared), None)
    return options
