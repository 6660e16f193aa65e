"""A translator's candidates in any format, as one forest for each sentence."""

import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.candidates.hypergraphs import (
    MAX_JSON_CHARACTERS,
    read_cdec_forest,
    read_moses_hypergraph,
)
from mlcl_plugins.clir.candidates.lattices import read_plf
from mlcl_plugins.clir.candidates.lists import (
    ReaderContext,
    Sentences,
    read_fairseq,
    read_json_lines,
    read_nbest,
    read_plain,
)
from mlcl_plugins.clir.candidates.sockeye import read_sockeye
from mlcl_plugins.clir.candidates.subwords import has_subwords
from mlcl_plugins.clir.forest.kbest import as_list, k_best
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, Names, empty_forest
from mlcl_plugins.clir.forest.programme import edge_scores
from mlcl_plugins.clir.forest.store import (
    StoredForests,
    damaged,
    load_names,
    save_forests,
    save_names,
)
from mlcl_plugins.files.decoding import COMPRESSED_SUFFIXES, open_bytes
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.reading import PathLike, numbered_lines, only_copy
from mlcl_plugins.files.writing import MANIFEST, read_manifest, whole_folder

READERS = {
    "nbest": read_nbest,
    "fairseq": read_fairseq,
    "sockeye": read_sockeye,
    "plf": read_plf,
    "moses-hypergraph": read_moses_hypergraph,
    "cdec-json": read_cdec_forest,
    "jsonl": read_json_lines,
    "plain": read_plain,
}
_SIGNS = {
    "moses-hypergraph": r"# target \|\|\|",
    "fairseq": r"[SHD]-\d+\t|[HD]-\d+ +-?\d+\.\d|\d{4}-\d\d-\d\d [\d:]+ \| INFO \| fairseq",
    "cdec-json": r'\s*\{?\s*"(rules|features|edges|node)"\s*:\s*(\[|\{|null|$)',
    "sockeye": r'\s*\{(?=.*"sentence_id"\s*:)(?=.*"translations?"\s*:)|-?(\d+\.\d{3,}|inf)\t',
    "jsonl": r'\s*(\[\s*)?\{\s*"|\[$|\s*"[^"]*"\s*:\s*\[\s*(\{|$)',
    "nbest": r"[^|]*\|\|\|",
    "plf": r"""\s*\(\s*(\(\s*\)\s*,\s*)*\(\s*\(\s*['"]|\s*\(\s*\)\s*$""",
}
_WHOLE_WORDS = ("nbest", "fairseq", "sockeye", "jsonl", "plain")  # their readers join subwords
_SNIFF_LINES, _SNIFF_CHARACTERS = 50, 20_000
_KIND, _VERSION = "packed forests", 1


def detect_format(path: PathLike) -> str:
    """The first of the opening lines that looks like a known format decides."""
    if not Path(path).is_file() and (str(path) == "-" or Path(path).exists()):
        raise InputError(f"{path} can be read only once. Name its format with --format.")
    with open_bytes(path) as stream:
        if stream.read(30)[8:] == b"serialization::archive":
            raise InputError(
                f"{path} is a binary cdec forest (a Boost archive), which only cdec can read. "
                "Give a k-best list (cdec --k_best) or a JSON forest."
            )
    lines = numbered_lines(path, max_characters=MAX_JSON_CHARACTERS)
    for _, line in itertools.islice(lines, _SNIFF_LINES):
        for name, sign in _SIGNS.items():
            if re.match(sign, line[:_SNIFF_CHARACTERS]):
                return name
    return "plain"


def candidates_in(folder: Path, split: str) -> Path:
    paths = [folder / f"{split}.candidates{suffix}" for suffix in ("", *COMPRESSED_SUFFIXES)]
    return only_copy(path for path in paths if path.exists()) or paths[0]


def beside(candidates: Path, suffix: str) -> Path:
    """X.ids or X.source, for X.candidates or X.candidates.gz."""
    name = candidates.stem if candidates.suffix in COMPRESSED_SUFFIXES else candidates.name
    return candidates.parent / (Path(name).stem + suffix)


def read_candidates(path: PathLike, reading: ReaderContext, format: str | None = None) -> Sentences:
    """Stream a file, a folder of one forest for each sentence, or a folder of packed forests."""
    if (Path(path) / MANIFEST).is_file():
        yield from _read_packed(Path(path), reading.names)
    elif Path(path).is_dir():
        for sentence, file in _numbered_files(Path(path)):
            found = list(itertools.islice(read_candidates(file, reading, format), 2))
            if len(found) > 1:
                raise InputError(f"{file} holds several sentences. Give each a file of its own.")
            yield sentence, found[0][1] if found else empty_forest()
    elif format and format not in READERS:
        raise InputError(f"the format '{format}' is unknown. Give one of {', '.join(READERS)}.")
    else:
        yield from READERS[format or detect_format(path)](path, reading)


def read_all_candidates(
    path: PathLike, reading: ReaderContext, format: str | None, *, ids_path: PathLike
) -> Iterator[Forest]:
    """Exactly one forest for each of `reading.query_ids`, so that a gap shifts nothing."""
    expected, done, empty = len(reading.query_ids), 0, 0
    if not Path(path).is_dir():
        format = format or detect_format(path)
    by_line = format in ("plain", "plf", "sockeye") and not Path(path).is_dir()
    for sentence, forest in read_candidates(path, reading, format):
        if sentence >= expected:
            if by_line and not forest.num_edges:
                continue  # blank lines at the end
            raise InputError(
                f"{path} has a sentence number {sentence}, counting from 0, but {ids_path} has "
                f"only {expected:,} lines. Give the candidates of exactly those sentences."
            )
        yield from (empty_forest() for _ in range(sentence - done))
        yield forest
        empty += sentence - done + (not forest.num_edges)
        done = sentence + 1
    if (by_line and done < expected) or (expected and not done):
        raise InputError(
            f"{path} has {done:,} sentences, but {ids_path} has {expected:,} lines. "
            "Give one line for each sentence, blank if it has no translation."
        )
    yield from (empty_forest() for _ in range(expected - done))
    if empty := empty + expected - done:
        warn(f"{path}: {empty:,} of {expected:,} sentences have no translation.")
    if format not in _WHOLE_WORDS and any(map(has_subwords, reading.names.words)):
        warn(f"{path} has subwords, which stay apart. Give an n-best list, or whole words.")
    if reading.misaligned:
        warn(
            f"{path}: {reading.misaligned:,} alignments point outside their sentence and were "
            "ignored. Put the text that the decoder read, with its tokens, in the .source file."
        )


def write_packed(path: Path, forests: Iterable[Forest], names: Names) -> None:
    with whole_folder(path, kind=_KIND, version=_VERSION) as (folder, _):
        save_forests(folder, forests)
        save_names(folder / "names.json", names)


def nbest_lines(
    forests: Iterable[Forest], sources: list[str], names: Names, weights: dict[str, float], k: int
) -> Iterator[str]:
    """Each forest's k best strings in Moses' format, with word alignments into its source."""
    words, features = names.words.strings, names.features.strings
    for sentence, (forest, source) in enumerate(zip(forests, sources, strict=True)):
        vector = np.array([weights.get(name, 0.0) for name in features])
        found = k_best(forest, edge_scores(forest, vector), k)
        positions = _positions(source.split(), forest, names)
        _, symbol_start, symbols, aligned, start, ids, values = (
            part.tolist() for part in as_list(forest, found)
        )
        for edge, score in enumerate(found.scores.tolist()):
            kept = [at for at in range(symbol_start[edge], symbol_start[edge + 1]) if symbols[at]]
            text = " ".join([words[symbols[at]] for at in kept])
            links = " ".join(
                [f"{place}-{n}" for n, at in enumerate(kept) for place in positions[aligned[at]]]
            )
            own = range(start[edge], start[edge + 1])
            named = " ".join([f"{features[ids[at]]}= {values[at]:.7g}" for at in own])
            yield f"{sentence} ||| {text} ||| {named} ||| {score:.7g} ||| {links}"


def _positions(sentence: list[str], forest: Forest, names: Names) -> dict[int, list[int]]:
    """Where each of the forest's sources stands. A part stands where its compound does."""
    last = {word: place for place, word in enumerate(sentence)}

    def place(part: str) -> int:
        return last[part if part in last else next(word for word in last if part in word)]

    sources = np.unique(forest.sources[forest.sources != UNALIGNED]).tolist()
    found = {source: list(map(place, names.words.strings[source].split())) for source in sources}
    return found | {UNALIGNED: []}


def _numbered_files(folder: Path) -> list[tuple[int, Path]]:
    files: dict[int, Path] = {}
    for file in sorted(folder.iterdir()):
        match = re.fullmatch(r"([0-9]{1,9})(\..*)?", file.name)
        if match and file.is_file() and files.setdefault(int(match[1]), file) != file:
            raise InputError(f"{file} and {files[int(match[1])]} are the same sentence. Keep one.")
    if not files:
        raise InputError(f"{folder} holds no forest. Name files by sentence: 0.gz, 1.gz and so on.")
    return sorted(files.items())


def _read_packed(folder: Path, names: Names) -> Sentences:
    read_manifest(folder, kind=_KIND, version=_VERSION, made_by="mlcl clir lattices")
    stored = load_names(folder / "names.json")
    words = np.array([*(names.words[word] for word in stored.words), UNALIGNED], np.int32)
    features = np.array([names.features[name] for name in stored.features], np.int32)
    for sentence, forest in enumerate(StoredForests(folder)):
        try:
            symbols = np.where(forest.symbols < 0, forest.symbols, words[forest.symbols.clip(0)])
            ids, sources = features[forest.feature_ids], words[forest.sources]
        except IndexError:
            raise damaged(folder) from None
        yield sentence, forest._replace(symbols=symbols, sources=sources, feature_ids=ids)
