"""Sockeye's output types `json` and `translation_with_score`.

Its sentences count from 1, and its scores are costs: negative log probabilities.
"""

from collections import defaultdict

from mlcl_plugins.clir.candidates.lists import (
    TOTAL,
    Entry,
    ReaderContext,
    Sentences,
    listed_forests,
    parse_count,
)
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import (
    PathLike,
    numbered_lines,
    parse_json,
    parse_number,
    without_surrogates,
)

_Costed = list[tuple[str, str]]  # translations, each with its cost as it is spelt


def read_sockeye(path: PathLike, reading: ReaderContext) -> Sentences:
    lists: dict[int, list[Entry]] = defaultdict(list)
    for number, line in numbered_lines(path):
        place = f"{path}:{number}"
        if not line.strip():
            continue
        if line.lstrip().startswith("{"):
            sentence, costed = _from_json(line, place)
        else:
            sentence, costed = number, _from_text(line, place)
        # An empty sentence gets an empty translation, at an infinite cost.
        lists[sentence - 1] += [
            (text, {TOTAL: -parse_number(cost, place, what="score")})
            for text, cost in costed
            if text.strip()
        ]
    return listed_forests(path, lists, reading.names)


def _from_text(line: str, place: str) -> _Costed:
    cost, tab, text = line.partition("\t")
    if not tab and cost.strip() not in ("inf", "-inf"):
        raise InputError(
            f"{place}: this line has no score, though the file is read as Sockeye's output. "
            "Give a score, a tab and a translation on each line, or name the format `plain`."
        )
    return [(text, cost)]


def _from_json(line: str, place: str) -> tuple[int, _Costed]:
    record = parse_json(line, place)
    try:
        sentence = parse_count(str(record["sentence_id"]), place, "sentence_id")
        if "translations" in record:
            texts, scores = record["translations"], record["scores"]
        else:
            texts, scores = [record["translation"]], [record["score"]]
        # Sockeye 3 gives a list for each translation: its score, then those of its factors.
        costs = [str(score[0] if isinstance(score, list) else score) for score in scores]
        costed = list(zip(map(without_surrogates, texts), costs, strict=True))
    except (LookupError, TypeError, ValueError):
        raise InputError(
            f"{place}: this is not as Sockeye writes it. Give `sentence_id`, and `translation` "
            "with `score`, or `translations` with as many `scores`."
        ) from None
    if sentence == 0:
        raise InputError(f"{place}: Sockeye's sentence_id counts from 1. Add 1 to each.")
    return sentence, costed
