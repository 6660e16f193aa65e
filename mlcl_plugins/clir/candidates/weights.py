"""Decoders' weight files: cdec's, and Moses' old and new."""

import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.candidates.lattices import ARC_SCORE
from mlcl_plugins.clir.candidates.lists import TOTAL, component_names
from mlcl_plugins.clir.forest.packed import Names
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import PathLike, numbered_lines, parse_number, read_lines

# Stands in for infinity, which would make 0 times the weight undefined.
HUGE = 1e9

_SECTION = re.compile(r"\[([\w-]+)\]")
_OLD_LABELS = {"l": "lm", "t": "tm", "generation": "g", "i": "I"}  # others keep their letters
_HEADER = re.compile(r"(name|feature)s?\W+(value|weight)s?\W*", re.IGNORECASE)


@dataclass
class Weights:
    values: dict[str, float] = field(default_factory=dict)  # a missing weight is 0
    vectors: dict[str, int] = field(default_factory=dict)  # Moses labels, and their lengths
    origin: str = ""  # the files, or nothing for the defaults

    def array(self, features: Iterable[str]) -> np.ndarray:
        return np.array([self.values.get(name, 0.0) for name in features], np.float64)

    def extended(self, array: np.ndarray, names: Names) -> np.ndarray:
        """`array`, with the weights of the features that `names` has gained since."""
        new = names.features.strings[len(array) :]
        return np.concatenate([array, self.array(new)]) if new else array

    def check(self, names: Names, candidates: PathLike) -> None:
        """Refuse weights that were written for another set of features."""
        if not self.origin:
            return
        for label in self.vectors | names.vectors:
            weights, values = _length(label, self.values), _length(label, names.features)
            if weights and values and weights != values:
                raise InputError(
                    f"{self.origin}: the feature '{label}' has {weights} weight(s), but "
                    f"{values} value(s) in {candidates}. Give the weights of that decoder."
                )
        if names.features and not any(name in self.values for name in names.features):
            raise InputError(
                f"{self.origin}: no weight names a feature of {candidates}, such as "
                f"{excerpt(names.features.strings[0])}. Give the weights of that decoder."
            )

    def report_gaps(self, features: list[str], candidates: PathLike) -> None:
        """Warn where missing weights look like misspelt ones, or where no feature has a weight."""
        unweighted = [name for name in features if name not in self.values]
        unused = sorted(self.values.keys() - set(features))
        if self.origin and unweighted and unused:
            warn(
                f"{self.origin}: {len(unweighted):,} feature(s) of {candidates} have no weight and "
                f"count as 0, such as {excerpt(unweighted[0])}, while {len(unused):,} weight(s) "
                f"name no feature, such as {excerpt(unused[0])}. Check the names."
            )
        elif features and unweighted == features:
            warn(f"{candidates} has features but no score. Give the decoder's --weights.")


def read_weights(paths: Iterable[PathLike]) -> Weights:
    """Later files override earlier ones. With no file, the translator's own score counts."""
    paths = list(paths)
    if not paths:
        return Weights({TOTAL: 1.0, ARC_SCORE: 1.0})
    weights = Weights(origin=", ".join(map(str, paths)))
    for path in paths:
        for sparse in _read_file(path, weights):
            if sparse.is_file():
                _read_file(sparse, weights)
            elif len(paths) == 1:
                warn(f"{path}: its sparse weights are not at {sparse}. Add them with --weights.")
    return weights


def cdec_lines(values: Mapping[str, float]) -> list[str]:
    return [f"{name} {_spell(value)}" for name, value in values.items()]


def moses_lines(
    weights: Weights, template: PathLike | None, *, sparse_path: Path | None = None
) -> tuple[list[str], list[str]]:
    """The lines of a moses.ini with these weights, and of the file of sparse weights that it names.

    Whatever else the template holds stays as it is. Moses reads no `inf`, so HUGE stays a number.
    """
    left = dict(weights.values)
    lines = read_lines(template) if template else ["[weight]"]
    _fill_template(lines, left, template)
    added = []
    for label in weights.vectors:
        components = component_names(label, _length(label, left))
        may_be_sparse = sparse_path and (template or not _fits_ini(label))
        if len(components) > (1 if may_be_sparse else 0):
            added.append(f"{label}= " + " ".join(repr(left.pop(name)) for name in components))
    if not sparse_path:
        added += [f"{name}= {left.pop(name)!r}" for name in list(left)]
    if misread := next((line for line in added if not _fits_ini(line)), None):
        raise InputError(
            f"Moses would take {excerpt(misread)} for a comment or a section of its moses.ini. "
            "Name a file for sparse weights with --sparse-out."
        )
    if sparse_path:
        lines = _with_weight_file(lines, sparse_path)
    ends = {section: index + 1 for index, section, _ in _sections(enumerate(lines))}
    if added and ("weight" not in ends or ("weight-file" in ends and not sparse_path)):
        raise InputError(
            f"{template} has no place for {len(added):,} of the weights, such as "
            f"{excerpt(added[0])}. Name a file for sparse weights with --sparse-out."
        )
    end = ends.get("weight", 0)
    return lines[:end] + added + lines[end:], [f"{name} {w!r}" for name, w in left.items()]


def _fill_template(lines: list[str], left: dict[str, float], template: PathLike | None) -> None:
    """Move the weights that the template has a line for from `left` into `lines`."""
    slots: dict[str, list[tuple[int, str, int]]] = defaultdict(list)  # line, its lead, its count
    for index, section, text in _sections(enumerate(lines)):
        if text and (entry := _entry(section, text, f"{template}:{index + 1}")):
            label, values, is_vector = entry
            if is_vector:
                slots[label].append(
                    (index, f"{label}= " if section == "weight" else "", len(values))
                )
    for label, places in slots.items():
        wanted, have = sum(count for _, _, count in places), _length(label, left)
        if have not in (0, wanted):
            raise InputError(
                f"{template}: '{label}' has {wanted} weight(s), but {have} in the model. "
                "Give the moses.ini that made the candidates."
            )
        tuned = iter(component_names(label, have))
        for index, lead, count in places if have else ():
            lines[index] = lead + " ".join(repr(left.pop(next(tuned))) for _ in range(count))


def _with_weight_file(lines: list[str], path: Path) -> list[str]:
    """Moses takes one such file, and looks for a relative path wherever it is started."""
    whole = str(path.absolute())
    if not _fits_ini(whole):
        raise InputError(f"Moses would cut the path {whole} at its #. Give another --sparse-out.")
    old = {index for index, section, _ in _sections(enumerate(lines)) if section == "weight-file"}
    kept = [line for index, line in enumerate(lines) if index not in old]
    at = min(old, default=len(lines))
    return [*kept[:at], "[weight-file]", whole, *kept[at:]]


def _fits_ini(text: str) -> bool:
    return "#" not in text and not text.startswith("[")


def _read_file(path: PathLike, weights: Weights) -> list[Path]:
    """Add a file's weights, and return the files of sparse weights that it names."""
    found: dict[str, list[float]] = defaultdict(list)
    sparse_files = []
    for number, section, text in _sections(numbered_lines(path)):
        place = f"{path}:{number}"
        if section == "weight-file" and text:
            sparse_files.append(Path(path).parent / os.path.expandvars(text))
        elif text and (entry := _entry(section, text, place)):
            label, values, is_vector = entry
            if label in found and not is_vector:
                raise InputError(f"{place}: {excerpt(label)} has a weight already. Keep one.")
            found[label] += values
            if is_vector:
                weights.vectors[label] = len(found[label])
    if not found and not sparse_files:
        raise InputError(f"{path} holds no weights. Give a moses.ini, or lines of NAME VALUE.")
    for label, values in found.items():
        weights.values.update(zip(component_names(label, len(values)), values, strict=True))
    return sparse_files


def _sections(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str, str]]:
    """Yield (number, section, text), skipping comments. A section's own line has no text."""
    section = ""
    for number, line in lines:
        text = (re.sub(r"\s#.*", "", line) if section else line).strip()
        if match := _SECTION.fullmatch(text):
            section = match[1]
            yield number, section, ""
        elif text and not text.startswith("#"):
            yield number, section, text


def _entry(section: str, text: str, place: str) -> tuple[str, list[float], bool] | None:
    """A line's label and values, and whether the label may go on in further lines."""
    if section.startswith("weight-") and section != "weight-file":
        letters = section.removeprefix("weight-")
        return _OLD_LABELS.get(letters, letters), [_weight(v, place) for v in text.split()], True
    if section not in ("", "weight") or _HEADER.fullmatch(text):
        return None
    name, *values = (re.sub(r'^"([^"]+)"$', r"\1", word) for word in text.split())
    if values[:1] == ["="]:
        name, values = name + "=", values[1:]
    if not values and (match := re.fullmatch(r"(.+)[=;](.+)|(.+),(.+)", name)):
        name, *values = filter(None, match.groups())
    is_vector = name.endswith("=")
    if not values or (len(values) > 1 and not is_vector):
        raise InputError(f"{place}: {excerpt(text)} is no weight. Write it as NAME VALUE.")
    return name.removesuffix("="), [_weight(value, place) for value in values], is_vector


def _weight(text: str, place: str) -> float:
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return -HUGE if text.startswith("-") else HUGE
    return min(max(parse_number(text, place, what="weight"), -HUGE), HUGE)


def _spell(value: float) -> str:
    return repr(value if abs(value) < HUGE / 2 else math.copysign(math.inf, value))


def _length(label: str, names: Container[str]) -> int:
    if label in names:
        return 1
    return next(k for k in itertools.count(1) if f"{label}_{k}" not in names) - 1
