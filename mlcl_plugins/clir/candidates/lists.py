"""Lists of whole translations: n-best lists, fairseq's output, JSON lines and plain text."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from mlcl_plugins.clir.candidates.subwords import has_subwords, is_control_token, whole_words
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, ForestBuilder, Names, empty_forest
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import (
    PathLike,
    numbered_lines,
    parse_json,
    parse_number,
    parse_number_quickly,
)
from mlcl_plugins.files.tables import Row, Table

TOTAL = "total"  # the translator's own score, as a feature

Sentences = Iterator[tuple[int, Forest]]  # numbered from 0, in rising order, perhaps with gaps
Entry = tuple[str, dict[str, float]]  # a translation, and its features

_SPAN_MARK = re.compile(r"\|(\d{1,9})-(\d{1,9})\|")
_SEGMENT = re.compile(r"(\d{1,9})(?:-(\d{1,9}))?=(\d{1,9})(?:-(\d{1,9}))?")
_LINK = re.compile(r"(\d{1,9})-(\d{1,9})")
_MARIAN_EXTRA = re.compile(r"(\s+\d+-\d+)+\s*|\s*WordScores=.*")
_NUMBER_COLUMN = re.compile(r'"?[-+]?\d[\d.,eE+-]*"?\t')
_FAIRSEQ_LINE = re.compile(r"([HDP])-(\d{1,9})(?:\s(.*))?", re.DOTALL)


@dataclass
class ReaderContext:
    """What the readers need besides the file."""

    names: Names = field(default_factory=Names)
    keep_total: bool = True  # false where the decoder's weights are at hand to rebuild it
    plf_probabilities: bool = False
    sources: Sequence[str] = ()  # the sentences that alignments point into
    query_ids: Sequence[str] = ()  # the query of each sentence
    misaligned: int = 0  # counts alignments that point outside their sentence


def parse_count(text: str, place: str, what: str) -> int:
    if not (match := re.fullmatch(r"\s*([0-9]{1,9})(\.0)?\s*", text)):
        raise InputError(
            f"{place}: the {what} {excerpt(text.strip())} is no whole number. Correct it."
        )
    return int(match[1])


def component_names(label: str, length: int) -> list[str]:
    """Moses' own convention: components count from 1, and a scalar has no suffix."""
    return [label] if length == 1 else [f"{label}_{k}" for k in range(1, length + 1)]


def parse_features(text: str, place: str, names: Names) -> dict[int, float]:
    """Read `lm: -3 -1`, `LM0= -3 -1` and `LM=-3` alike."""
    features: dict[int, float] = {}
    vectors: list[tuple[str, list[float]]] = []
    values: list[float] | None = None
    for token in text.split():
        if token[-1] in ":=":
            values = []
            vectors.append((token[:-1], values))
        elif "=" in token:
            name, _, value = token.rpartition("=")
            features[names.features[name]] = _number(value, place)
            values = None
        elif values is None:
            raise InputError(
                f"{place}: the value {excerpt(token)} belongs to no feature. "
                "Write features as NAME=VALUE, or as NAME= and its values."
            )
        else:
            values.append(_number(token, place))
    for label, values in vectors:
        if not values:
            raise InputError(f"{place}: the feature {excerpt(label)} has no value. Give it one.")
        if names.vectors.setdefault(label, len(values)) != len(values):
            raise InputError(
                f"{place}: the feature {excerpt(label)} has {len(values)} value(s), but had "
                f"{names.vectors[label]} before. Use the output of one decoder set-up."
            )
        for name, number in zip(component_names(label, len(values)), values, strict=True):
            features[names.features[name]] = number
    return features


def read_nbest(path: PathLike, reading: ReaderContext) -> Sentences:
    """`ID ||| TEXT ||| FEATURES [||| TOTAL] [||| SEGMENTS] [||| ALIGNMENT]`, or Marian's order."""
    previous = -1
    for sentence, entries in itertools.groupby(_nbest_entries(path), key=lambda entry: entry[0]):
        builder = None
        source = reading.sources[sentence].split() if sentence < len(reading.sources) else []
        for _, place, fields in entries:
            if sentence < previous:
                raise InputError(
                    f"{place}: sentence {sentence} comes after sentence {previous}. "
                    "Order the list by its ids, with `sort -s -n -k1,1`."
                )
            builder = builder or ForestBuilder(place)
            _add_entry(builder, fields, source, place, reading)
        assert builder
        builder.close_node()
        yield sentence, builder.finish()
        previous = sentence


def read_fairseq(path: PathLike, reading: ReaderContext) -> Sentences:
    """The output of fairseq-generate or fairseq-interactive. Scores become natural logs."""
    lists: dict[int, list[Entry]] = defaultdict(list)
    previous = None
    for number, line in numbered_lines(path):
        if not (match := _FAIRSEQ_LINE.fullmatch(line)):
            continue
        place, tag, rest = f"{path}:{number}", match[1], match[3] or ""
        entries = lists[int(match[2])]
        if tag == "P":
            if entries:
                scores = [parse_number(value, place, what="score") for value in rest.split()]
                entries[-1][1].update(log_probability=sum(scores) * math.log(2), length=len(scores))
            continue
        score, text = [*rest.split(maxsplit=1), "", ""][:2]
        total = parse_number(score, place, what="score") * math.log(2)
        if tag == "D" and previous == ("H", match[2]):  # the same hypothesis, detokenised
            entries.pop()
        entries.append((text, {TOTAL: total}))
        previous = tag, match[2]
    return listed_forests(path, lists, reading.names)


def read_json_lines(path: PathLike, reading: ReaderContext) -> Sentences:
    """`id` is a sentence's number or, as a string, the id of a query of one sentence."""
    lists: dict[int, list[Entry]] = defaultdict(list)
    rows = list(Table(path, ("id", "text", "score"), required=2, aliases={"translation": "text"}))
    for row, sentence in zip(rows, _sentences_named(rows, path, reading.query_ids), strict=True):
        place, score = f"{path}:{row.line}", row.cells.get("score")
        features = {TOTAL: parse_number(score, place, what="score")} if score else {}
        lists[sentence].append((row.cells["text"], features))
    if _look_like_costs(lists.values()):
        warn(
            f"{path}: the scores are positive and rise down each list, so its last translation "
            "counts as the best. If lower is better, as in Sockeye, negate them."
        )
    return listed_forests(path, lists, reading.names)


def read_plain(path: PathLike, reading: ReaderContext) -> Sentences:
    for number, line in numbered_lines(path):
        if number == 1 and _NUMBER_COLUMN.match(line):
            warn(
                f"{path}:1: the number before the tab is taken for a word. Remove a column of ids; "
                "for costs, name the format `sockeye`."
            )
        yield number - 1, text_list([(line, {})], f"{path}:{number}", reading.names)


def text_list(entries: Iterable[Entry], place: str, names: Names) -> Forest:
    builder = ForestBuilder(place)
    for text, features in entries:
        words = [names.words[word] for word in whole_words(text)]
        builder.add_edge(words, {names.features[name]: value for name, value in features.items()})
    builder.close_node()
    forest = builder.finish()
    return forest if len(forest.symbols) or len(forest.feature_ids) else empty_forest()


def listed_forests(path: PathLike, lists: dict[int, list[Entry]], names: Names) -> Sentences:
    for sentence in sorted(lists):
        yield sentence, text_list(lists[sentence], f"{path}, sentence {sentence}", names)


def _look_like_costs(lists: Iterable[list[Entry]]) -> bool:
    scores = [[features.get(TOTAL, 0.0) for _, features in entries] for entries in lists]
    rising = all(own == sorted(own) and own[0] >= 0 for own in scores)
    return rising and any(own[0] < own[-1] for own in scores)


def _number(text: str, place: str) -> float:
    return parse_number_quickly(text, place, what="feature value")


def _sentences_named(rows: list[Row], path: PathLike, query_ids: Sequence[str]) -> list[int]:
    """Numbers count sentences and strings name queries, unless only the other reading fits."""
    keys, sizes = [row.cells["id"] for row in rows], Counter(query_ids)
    if rows and all(key in sizes for key in keys):
        places = {query: sentence for sentence, query in enumerate(query_ids)}
        by_query = [places[key] for key in keys]
        if not (all(map(_has_numeric_id, rows)) and max(map(float, keys)) < len(query_ids)):
            for row, key in zip(rows, keys, strict=True):
                if sizes[key] > 1:
                    raise InputError(
                        f"{path}:{row.line}: query {excerpt(key)} has {sizes[key]} sentences. "
                        "Translate each, and give as `id` its number from 0, without quotes."
                    )
            return by_query
        if list(map(str, by_query)) != keys:
            warn(f"{path}: the ids were taken as sentence numbers. To name queries, quote them.")
    return [parse_count(row.cells["id"], f"{path}:{row.line}", "sentence id") for row in rows]


def _has_numeric_id(row: Row) -> bool:
    is_json = row.raw.lstrip().startswith("{")
    return is_json and type(parse_json(row.raw, "").get("id")) in (int, float)


def _nbest_entries(path: PathLike) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in numbered_lines(path):
        if not line.strip():
            continue
        place, fields = f"{path}:{number}", line.split("|||")
        if not line.lstrip()[0].isdigit() and _MARIAN_EXTRA.fullmatch(fields[-1]):
            raise InputError(
                f"{place}: this is Marian's best translation with alignments or word scores. "
                "Run Marian with --n-best, or without those."
            )
        if len(fields) < 3:
            raise InputError(
                f"{place}: this line has {len(fields)} field(s). "
                "An n-best entry is ID ||| TEXT ||| FEATURES ||| TOTAL."
            )
        yield parse_count(fields[0], place, "sentence id"), place, fields[1:]


def _add_entry(
    builder: ForestBuilder, fields: list[str], source: list[str], place: str, reading: ReaderContext
) -> None:
    text, features_text, *rest = _in_moses_order(fields, len(source))
    names = reading.names
    features = parse_features(features_text, place, names)
    if rest and rest[0].strip():
        total = parse_number(rest[0], place, what="total")
        if reading.keep_total:
            features[names.features[TOTAL]] = total
    words: list[str] = []
    spans: list[tuple[int, int, int, int]] = []  # first and last source word, then target word
    if "|" in text:
        for token in text.split():
            if mark := _SPAN_MARK.fullmatch(token):
                begin = spans[-1][3] + 1 if spans else 0
                spans.append((int(mark[1]), int(mark[2]), begin, len(words) - 1))
            else:
                words.append(token)
    else:
        words = text.split()
    if has_subwords(text):  # alignments of subwords say little about whole words
        words, source = whole_words(" ".join(words)), []
    sources = None
    if source and (spans := _spans(rest[1:]) or spans):
        sources = _aligned_sources(spans, source, len(words), reading)
    kept = [not is_control_token(word) for word in words]  # alignments count those tokens too
    symbols = [names.words[word] for word in itertools.compress(words, kept)]
    builder.add_edge(symbols, features, sources and list(itertools.compress(sources, kept)))


def _in_moses_order(fields: list[str], source_length: int) -> list[str]:
    """Marian writes `TEXT [||| ALIGNMENT] [||| WordScores= ...] ||| F0= ... ||| TOTAL`."""
    if len(fields) < 4 or not fields[-2].lstrip().startswith("F0="):
        return fields
    text, alignment, *_ = fields
    # It aligns the ends of the sentences too. A soft alignment, a matrix, gives no links.
    links = [
        link[0]
        for link in map(_LINK.fullmatch, alignment.split())
        if link and int(link[1]) != source_length and int(link[2]) != len(text.split())
    ]
    return [text, *fields[-2:], " ".join(links)]


def _spans(fields: list[str]) -> list[tuple[int, int, int, int]]:
    """Word links if there are any, and otherwise phrase segments."""
    for text in reversed(fields):
        if "=" in text:
            found = _SEGMENT.findall(text)
            return [(int(a), int(b or a), int(c), int(d or c)) for a, b, c, d in found]
        if links := _LINK.findall(text):
            return [(int(a), int(a), int(b), int(b)) for a, b in links]
    return []


def _aligned_sources(
    spans: list[tuple[int, int, int, int]], source: list[str], length: int, reading: ReaderContext
) -> list[int] | None:
    aligned: list[list[str]] = [[] for _ in range(length)]
    for first, last, first_target, last_target in spans:
        if last >= len(source) or last_target >= length:
            reading.misaligned += 1
            return None
        for target in range(first_target, last_target + 1):
            aligned[target] += source[first : last + 1]
    return [reading.names.words[" ".join(words)] if words else UNALIGNED for words in aligned]
