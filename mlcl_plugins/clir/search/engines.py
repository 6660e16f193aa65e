"""Weighted queries for other search engines. Query text always stays text."""

import json
import re

import numpy as np

from mlcl_plugins.clir.search.index import Index, Query

Words = list[tuple[str, float]]

_OPERATORS = {"AND", "OR", "NOT", "TO", "IN"}


def surface_words(query: Query, index: Index) -> Words:
    """Each term's commonest word in the corpus, since an engine would stem a stem again."""
    weights = (float(f"{weight:.4g}") for weight in query.weights.tolist())
    return [(index.surfaces[term], w) for term, w in zip(query.terms, weights, strict=True)]


def lucene_query(words: Words, field: str | None) -> str:
    prefix = re.sub(r"([^\w.])", r"\\\1", field) + ":" if field else ""
    return " ".join(
        f"{prefix}{_lucene_term(word)}^{np.format_float_positional(weight, trim='-')}"
        for word, weight in words
    )


def elasticsearch_query(key: str, words: Words, field: str) -> str:
    """`match` clauses, which have no syntax of their own."""
    clauses = [{"match": {field: {"query": word, "boost": weight}}} for word, weight in words]
    query = {"bool": {"should": clauses}} if clauses else {"match_none": {}}
    return json.dumps({"id": key, "query": query}, ensure_ascii=False)


def _lucene_term(word: str) -> str:
    if word.isalnum() and word not in _OPERATORS:
        return word
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
