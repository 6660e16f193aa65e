"""Clicks as judgements, weighted by their count and corrected for their position."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mlcl_plugins.clir.search.collection import opaque_id
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import PathLike, parse_number
from mlcl_plugins.files.tables import Table

_ALIASES = (
    dict.fromkeys(("query text", "search", "search term", "q", "text"), "query")
    | dict.fromkeys(("document id", "doc id", "corpus id", "docno", "doc"), "document")
    | dict.fromkeys(("click count", "count", "click", "clicked"), "clicks")
    | dict.fromkeys(("rank", "pos"), "position")
    | dict.fromkeys(("query lang", "query language"), "lang")
)
_YES_OR_NO = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_MAX_CLICKS = 10**12
_MAX_CORRECTION = 10  # or one stray click on the fifth page would outweigh all others
_GRADES = ((2, 0.5), (1, 0.1))  # and the least share of the query's best document's evidence


class Click(NamedTuple):
    query: str
    document: str
    evidence: float  # the clicks that it would have had at the top
    place: str
    lang: str = ""  # of the query, where the table says

    def row(self) -> dict[str, object]:
        """For a table that is read as the same evidence."""
        count = math.ceil(self.evidence / _MAX_CORRECTION)
        values: dict[str, object] = {"clicks": count, "position": self.evidence / count}
        return {"query": self.query, "document": self.document} | values


def read_clicks(path: PathLike) -> Iterator[Click]:
    """A hit at position k is taken to be seen once in k times, so its clicks count k-fold."""
    columns = ("query", "document", "clicks", "position")
    for row in Table(path, columns, required=2, aliases=_ALIASES, by_name=["lang"]):
        place = f"{path}:{row.line}"
        if not (query := row.cells["query"]):
            raise InputError(f"{place}: the query is empty. Fill in its text, or remove the row.")
        if not row.cells["document"]:
            raise InputError(f"{place}: the document is empty. Fill in its id, or remove the row.")
        count_text, position_text = (row.cells.get(name) or "1" for name in columns[2:])
        count_text = _YES_OR_NO.get(count_text.casefold(), count_text)
        count = parse_number(count_text, place, what="count of clicks")
        if not count.is_integer() or not 0 <= count <= _MAX_CLICKS:
            raise InputError(
                f"{place}: {excerpt(count_text)} is no count of clicks. Give a whole number from 0."
            )
        if (position := parse_number(position_text, place, what="position")) < 1:
            raise InputError(
                f"{place}: the position is {excerpt(position_text)}. Count positions from 1."
            )
        if count:
            document = opaque_id(row.cells["document"], place)
            evidence = count * min(position, _MAX_CORRECTION)
            yield Click(query, document, evidence, place, row.cells.get("lang", ""))


def evidence_of(clicks: list[Click]) -> dict[str, float]:
    """One query's, by document."""
    totals: dict[str, float] = defaultdict(float)
    for click in clicks:
        totals[click.document] += click.evidence
    return totals


def click_grades(evidence: Mapping[str, float]) -> dict[str, int]:
    best = max(evidence.values())
    return {
        document: next((grade for grade, share in _GRADES if own >= share * best), 0)
        for document, own in evidence.items()
    }


def click_weights(evidence: Mapping[str, float]) -> dict[str, float]:
    """They sum to log2(1 + all evidence), so that a popular query cannot drown the others."""
    total = sum(evidence.values())
    return {document: math.log2(1 + total) * own / total for document, own in evidence.items()}
