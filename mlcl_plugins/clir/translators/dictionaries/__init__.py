"""Bilingual dictionaries: a table, Ding, EDICT, CC-CEDICT, and FreeDict for dictd or in TEI."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from mlcl_plugins.clir.translators.dictionaries.freedict import freedict_entries
from mlcl_plugins.clir.translators.dictionaries.remarks import without_placeholders, without_remarks
from mlcl_plugins.clir.translators.xml_records import xml_records
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import numbered_lines, parse_number
from mlcl_plugins.files.tables import Table, is_binary_table

TERM_ALIASES = dict.fromkeys(("term", "word", "headword", "source term", "src"), "source")
TERM_ALIASES |= dict.fromkeys(("translation", "target term", "tgt", "trg"), "target")
_ALIASES = TERM_ALIASES | dict.fromkeys(("probability", "count", "frequency", "score"), "weight")

_EDICT = re.compile(r"(\S+) (?:\[(\S+)\] )?/(.*)")
_CEDICT = re.compile(r"(\S+) (\S+) \[[^\]]*\]+ /(.*)/")
_CROSS_REFERENCE = re.compile(r"CL:|(also )?pr\. |Taiwan pr\. |.*[\u3400-\u9fff]")
_COMMON = 3.0  # the weight of the entries that EDICT marks as common
_COMMON_TAG = re.compile(r"\[(?:ichi|news|spec|gai)1\]")  # the same mark in FreeDict's copy


class Entry(NamedTuple):
    source: str
    target: str
    weight: float = 1.0


Lines = Iterable[tuple[int, str]]


def read_dictionary(
    path: Path, headings: Mapping[str, str] = MappingProxyType({})
) -> Iterator[Entry]:
    """The format is told by the content. `headings` are further names of a table's columns."""
    reader = _reader(path)
    entries = _table(path, headings) if reader is None else reader(path)
    if (first := next(entries, None)) is None:
        raise InputError(f"{path} holds no entry. Give rows of a word and its translation.")
    return itertools.chain([first], entries)


def _reader(path: Path) -> Callable[[Path], Iterator[Entry]] | None:
    """None for a table."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe, and a dictionary is read twice. Save it first.")
    if path.suffix == ".index":
        raise InputError(f"{path} is only an index. Give the .dict.dz file beside it.")
    if is_binary_table(path):
        return None
    _, first = next(iter(_records(path)), (0, ""))
    if first.lstrip().startswith(("<?xml", "<TEI")):
        return _tei
    if re.match(r"00-?database|.*FreeDict Dictionary", first) or ".dict" in path.suffixes:
        return _dictd
    if " :: " in first:
        return _ding
    if _CEDICT.fullmatch(first):
        return _cedict
    return _edict if _EDICT.fullmatch(first.strip()) and first.endswith("/") else None


def _lines(path: Path) -> Lines:
    return ((number, line.rstrip()) for number, line in numbered_lines(path) if line.strip())


def _records(path: Path) -> Lines:
    return (record for record in _lines(path) if not record[1].startswith("#"))


def _malformed(path: Path, number: int, line: str, shape: str) -> InputError:
    return InputError(f"{path}:{number}: {excerpt(line)} is no entry. Write it as {shape}.")


def _table(path: Path, headings: Mapping[str, str]) -> Iterator[Entry]:
    aliases = {**headings, **_ALIASES}
    for row in Table(path, ("source", "target", "weight"), required=2, aliases=aliases):
        place, cells = f"{path}:{row.line}", row.cells
        for column in ("source", "target"):
            if not cells[column]:
                raise InputError(f"{place}: the {column} is empty. Fill it in, or remove the row.")
        weight = parse_number(cells.get("weight") or "1", place, what="weight")
        if weight < 0:
            raise InputError(f"{place}: the weight {weight:g} is negative. Give one from 0.")
        if weight:
            sides = cells["source"], cells["target"]
            sources, targets = (without_remarks(side) or side for side in sides)
            yield from _pairs(sources.split(";"), targets.split(";"), weight)


def _ding(path: Path) -> Iterator[Entry]:
    """`Hund {m} | Hunde {pl} :: dog; hound | dogs; hounds`: forms in step, each with synonyms."""
    for number, line in _records(path):
        if line.count("::") != 1:
            raise _malformed(path, number, line, "WORDS :: TRANSLATIONS")
        german, english = (side.split("|") for side in line.split("::"))
        if len(german) != len(english):
            raise InputError(
                f"{path}:{number}: {len(german)} form(s) stand before the :: and {len(english)} "
                "after it. Give both sides as many, with | between them."
            )
        for sources, targets in zip(german, english, strict=True):
            if not targets.rstrip().endswith(("?", "!")):
                yield from _pairs(
                    without_remarks(sources).split(";"), without_remarks(targets).split(";")
                )


def _edict(path: Path) -> Iterator[Entry]:
    """`寺 [てら] /(n) temple/(P)/`. EDICT2 has several spellings and readings on a line."""
    for number, line in _records(path):
        if line.lstrip().startswith("？？？"):
            continue
        if not (entry := _EDICT.fullmatch(line)):
            raise _malformed(path, number, line, "WORD [READING] /TRANSLATION/")
        spellings, readings, glosses = entry.groups()
        if readings and "(uk)" in glosses:  # usually written in kana
            spellings += f";{readings}"
        targets = [
            gloss for gloss in without_remarks(glosses).split("/") if not gloss.startswith("EntL")
        ]
        yield from _pairs(
            without_remarks(spellings).split(";"), targets, _COMMON if "(P)" in line else 1
        )


def _cedict(path: Path) -> Iterator[Entry]:
    """`名錄 名录 [ming2 lu4] /directory/`."""
    for number, line in _records(path):
        if not (entry := _CEDICT.fullmatch(line)):
            raise _malformed(path, number, line, "TRADITIONAL SIMPLIFIED [PINYIN] /TRANSLATION/")
        glosses = (gloss.partition(",")[0] for gloss in re.split("[/;]", without_remarks(entry[3])))
        targets = [gloss for gloss in glosses if not _CROSS_REFERENCE.match(gloss.strip())]
        yield from _pairs(dict.fromkeys(entry.group(2, 1)), targets)


def _dictd(path: Path) -> Iterator[Entry]:
    for heading, senses in freedict_entries(line for _, line in _lines(path)):
        targets = re.split("[,;،、]", ",".join(senses))
        weight = _COMMON if _COMMON_TAG.search(heading) else 1
        yield from _pairs(without_remarks(heading).split(","), targets, weight)


def _tei(path: Path) -> Iterator[Entry]:
    for entry, _ in xml_records(path, {"entry"}):
        for example in entry.findall(".//cit[@type='example']"):
            example.clear()
        quotes = entry.findall(".//cit[@type='trans']/quote")
        quotes += entry.findall(".//cit[@type='translation']/quote")
        sources = [without_remarks(orth.text or "") for orth in entry.iter("orth")]
        yield from _pairs(sources, [without_remarks(quote.text or "") for quote in quotes])


def _pairs(sources: Iterable[str], targets: Iterable[str], weight: float = 1) -> Iterator[Entry]:
    """Each source with each target. Dictionaries list the usual translation first."""
    listed = list(filter(None, map(without_placeholders, targets)))
    for source in filter(None, map(without_placeholders, sources)):
        for place, target in enumerate(listed):
            yield Entry(source, target, weight / (1 + place))
