"""Weighted queries for other search engines. Query text always stays text."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import regex

from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.clir.search.scoring import PLAIN, Scoring
from mlcl_plugins.files.errors import warn

Words = list[tuple[str, float]]

TITLE, OPENING = "title", "opening"  # a field, and a sub-field of the text
MAX_CLAUSES = 1024  # what Lucene, and the engines built on it, allow by default

_OPERATORS = {"AND", "OR", "NOT", "TO", "IN"}
_CUT_BY_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")


class Structure(NamedTuple):
    """How a query's words add up. Those with the same group translate one word."""

    scoring: Scoring = PLAIN
    groups: Mapping[str, Hashable] = {}


FLAT = Structure()


def surface_words(query: Query, index: Index) -> Words:
    """Each term's commonest word in the corpus, since an engine would stem a stem again."""
    weights = map(rounded, query.weights.tolist())
    return [(index.surfaces[term], w) for term, w in zip(query.terms, weights, strict=True)]


def rounded(weight: float) -> float:
    return float(f"{weight:.4g}")


def lucene_query(words: Words, field: str | None) -> str:
    prefix = re.sub(r"([^\w.])", r"\\\1", field) + ":" if field else ""
    if not words:  # Lucene's parser refuses an empty string, and this matches no document
        return f"+{prefix}nothing -{prefix}nothing"
    return " ".join(
        f"{prefix}{_lucene_term(word)}^{_decimal(weight)}" for word, weight in _within_limit(words)
    )


def engine_query(
    words: Words,
    field: str,
    structure: Structure = FLAT,
    *,
    named: bool = False,
    nested_path: str | None = None,
) -> dict[str, Any]:
    """Clauses that have no syntax of their own. A hit lists the named ones it matches.

    An engine passes over a title or an opening that its index lacks. Under a `nested_path`, a word
    scores as in the nested object that matches it best.
    """
    scoring, groups = structure
    boosts = {TITLE: scoring.title, f"{field}.{OPENING}": scoring.opening, field: 1.0}
    fields = [f"{name}^{_decimal(rounded(boost))}" for name, boost in boosts.items() if boost]
    summed = {"type": "most_fields", "fields": fields, "lenient": True}

    def clause(word: str, weight: float) -> dict[str, Any]:
        name = {"_name": word} if named else {}
        own = {"query": word, "boost": weight} | ({} if nested_path else name)
        match = {"multi_match": own | summed} if len(fields) > 1 else {"match": {field: own}}
        if not nested_path:
            return match
        return {"nested": {"path": nested_path, "score_mode": "max", "query": match} | name}

    by_group = defaultdict(list)
    for word, weight in _within_limit(words, len(fields)):
        by_group[groups.get(word, word)].append(clause(word, weight))
    tie_breaker = rounded(scoring.tie_breaker)
    clauses = [
        {"dis_max": {"queries": own, "tie_breaker": tie_breaker}} if len(own) > 1 else own[0]
        for own in by_group.values()
    ]
    return {"bool": {"should": clauses}} if clauses else {"match_none": {}}


def filtered(query: dict[str, Any], filter: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Only documents with one of each field's values. The scores stay as they are."""

    def one_of(field: str, values: Sequence[str]) -> dict[str, Any]:
        # Lenient, so that a word for a field of numbers matches nothing, and is no fault.
        matches = [{"match": {field: {"query": value, "lenient": True}}} for value in values]
        return {"bool": {"should": matches}} if matches else {"match_none": {}}

    clauses = [one_of(field, values) for field, values in filter.items()]
    return {"bool": {"must": query, "filter": clauses}} if clauses else query


def _decimal(number: float) -> str:
    return np.format_float_positional(number, trim="-")


def _within_limit(words: Words, fields: int = 1) -> Words:
    """The strongest that fit. An engine may make a clause of each Chinese or Japanese character."""
    totals = itertools.accumulate(len(_CUT_BY_CHARACTER.findall(word)) or 1 for word, _ in words)
    fitting = sum(fields * total <= MAX_CLAUSES for total in totals)
    if fitting < len(words):
        warn(f"a query of {len(words):,} terms keeps its {fitting:,} strongest, for the engine.")
    return words[:fitting]


def _lucene_term(word: str) -> str:
    if word.isalnum() and word not in _OPERATORS:
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
