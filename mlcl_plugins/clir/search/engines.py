"""Weighted queries for other search engines. Query text always stays text."""

import json
import re
from typing import Any

import numpy as np

from mlcl_plugins.clir.search.index import Index, Query
from mlcl_plugins.files.errors import warn

Words = list[tuple[str, float]]

MAX_CLAUSES = 1024  # what Lucene, and the engines built on it, allow by default

_OPERATORS = {"AND", "OR", "NOT", "TO", "IN"}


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


def engine_query(words: Words, field: str, *, named: bool = False) -> dict[str, Any]:
    """`match` clauses, which have no syntax of their own. A hit lists the named ones it matches."""
    clauses = [
        {"match": {field: {"query": word, "boost": weight} | ({"_name": word} if named else {})}}
        for word, weight in _within_limit(words)
    ]
    return {"bool": {"should": clauses}} if clauses else {"match_none": {}}


def _within_limit(words: Words) -> Words:
    if len(words) > MAX_CLAUSES:
        warn(
            f"a query of {len(words):,} terms keeps its {MAX_CLAUSES:,} strongest, for the engine."
        )
    return words[:MAX_CLAUSES]


def _lucene_term(word: str) -> str:
    if word.isalnum() and word not in _OPERATORS:
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
