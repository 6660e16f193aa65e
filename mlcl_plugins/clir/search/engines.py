"""Weighted queries for other search engines. Query text always stays text."""

import itertools
import json
import re
from typing import Any

import numpy as np
import regex

from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.files.errors import warn

Words = list[tuple[str, float]]

MAX_CLAUSES = 1024  # what Lucene, and the engines built on it, allow by default

_OPERATORS = {"AND", "OR", "NOT", "TO", "IN"}
_CUT_BY_CHARACTER = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")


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
        f"{prefix}{_lucene_term(word)}^{np.format_float_positional(weight, trim='-')}"
        for word, weight in _within_limit(words)
    )


def elasticsearch_query(key: str, words: Words, field: str) -> str:
    return json.dumps({"id": key, "query": engine_query(words, field)}, ensure_ascii=False)


def engine_query(
    words: Words, field: str, *, named: bool = False, nested_path: str | None = None
) -> dict[str, Any]:
    """`match` clauses, which have no syntax of their own. A hit lists the named ones it matches.

    Under a `nested_path`, a word scores as in the nested object that matches it best.
    """

    def clause(word: str, weight: float) -> dict[str, Any]:
        match, name = {"query": word, "boost": weight}, {"_name": word} if named else {}
        if not nested_path:
            return {"match": {field: match | name}}
        inner = {"path": nested_path, "score_mode": "max", "query": {"match": {field: match}}}
        return {"nested": inner | name}

    clauses = [clause(word, weight) for word, weight in _within_limit(words)]
    return {"bool": {"should": clauses}} if clauses else {"match_none": {}}


def _within_limit(words: Words) -> Words:
    """The strongest that fit. An engine may make a clause of each Chinese or Japanese character."""
    totals = itertools.accumulate(len(_CUT_BY_CHARACTER.findall(word)) or 1 for word, _ in words)
    fitting = sum(total <= MAX_CLAUSES for total in totals)
    if fitting < len(words):
        warn(f"a query of {len(words):,} terms keeps its {fitting:,} strongest, for the engine.")
    return words[:fitting]


def _lucene_term(word: str) -> str:
    if word.isalnum() and word not in _OPERATORS:
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
