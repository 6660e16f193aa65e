"""The finished translations in TMX, XLIFF, and gettext's PO and MO files."""

import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import polib

from mlcl_plugins.clir.translators.xml_records import xml_records
from mlcl_plugins.files.decoding import Text, open_bytes
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import lines_of
from mlcl_plugins.text.languages import LANGUAGE_TAG, language_code

Unit = list[tuple[str, str]]  # language tags and texts; a tag is empty if the file gives none

_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the markup of the original format
_UNFINISHED = re.compile(r"new|initial|needs-.*|fuzzy-match|mt-suggestion")
_LOCALE_NAME = re.compile(r"[a-z]{2}([-_][A-Z]\w+)?")  # not three letters, as in git.po


def short_code(tag: str) -> str:
    """`sr` for sr_RS@latin, and nothing for what is no tag."""
    parts = LANGUAGE_TAG.match(tag)
    return language_code(parts[1].lower()) if parts and not tag[parts.end() :][:1].isalpha() else ""


def locale_of(path: Path) -> str | None:
    """The language of a file in a tree such as /usr/share/locale."""
    folder = path.absolute().parent
    return short_code(folder.parent.name) or None if folder.name.startswith("LC_") else None


def _tmx(path: Path) -> Iterator[Unit]:
    for unit, _ in xml_records(path, {"tu"}):
        yield [
            (variant.get(_XML_LANG) or variant.get("lang", ""), _text(variant.find("seg")))
            for variant in unit.iterfind("tuv")
        ]


def _xliff(path: Path) -> Iterator[Unit]:
    """Version 1 has a trans-unit where version 2 has a segment."""
    for unit, attributes in xml_records(path, {"trans-unit", "segment"}):
        if (target := unit.find("target")) is None or attributes.get("translate") == "no":
            continue
        states = unit.get("state", ""), target.get("state", ""), target.get("state-qualifier", "")
        is_confirmed = target.get("state") in ("translated", "signed-off", "final")
        if is_confirmed or not any(map(_UNFINISHED.fullmatch, states)):
            source_tag = attributes.get("source-language") or attributes.get("srcLang", "")
            target_tag = attributes.get("target-language") or attributes.get("trgLang", "")
            yield [
                (source_tag, _text(unit.find("source"))),
                (target_tag or target.get(_XML_LANG, ""), _text(target)),
            ]


def _text(element: Element | None) -> str:
    if element is None:
        return ""
    pieces = [element.text or ""]
    for child in element:
        pieces += [" " if child.tag in _NATIVE_CODE else _text(child) or " ", child.tail or ""]
    return "".join(pieces)


def _po(path: Path) -> Iterator[Unit]:
    with open_bytes(path) as stream:
        encoding = polib.detect_encoding(stream.read())
    content = "".join(f"{line}\n" for _, line in lines_of(Text(path, encoding)))
    try:
        catalogue = polib.pofile(content, encoding=encoding)
    except OSError as error:
        raise InputError(f"{path}: {error}. Check it with `msgfmt --check`.") from None
    return _messages(path, catalogue.metadata, catalogue.translated_entries())


def _mo(path: Path) -> Iterator[Unit]:
    with open_bytes(path) as stream:
        content = stream.read()
    try:
        catalogue = polib.mofile(content)
    except (OSError, ValueError, struct.error):
        raise InputError(f"{path} is a damaged MO file. Compile it again, or remove it.") from None
    return _messages(path, catalogue.metadata, catalogue)


def _messages(path: Path, header: dict[str, str], entries: list) -> Iterator[Unit]:
    """By gettext's custom the originals are English, unless the translations are."""
    names = filter(_LOCALE_NAME.fullmatch, [*path.name.split(".")[:-1], path.parent.name])
    language = header.get("Language", "")
    if not short_code(language):
        language = locale_of(path) or next(names, "")
    original = header.get("X-Source-Language") or ("" if language == "en" else "en")
    for entry in entries:
        forms = list(entry.msgstr_plural.values()) or [entry.msgstr]
        yield [(original, entry.msgid), (language, forms[0])]
        if entry.msgid_plural:
            yield [(original, entry.msgid_plural), (language, forms[-1])]


READERS: dict[str, Callable[[Path], Iterator[Unit]]] = {
    ".tmx": _tmx,
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff"), _xliff),
    ".po": _po,
    ".mo": _mo,
}
