"""Training pairs that hold nothing to learn from."""

from collections.abc import Hashable, Iterable


def why_untrainable(pairs: Iterable[tuple[Iterable[Hashable], Iterable[Hashable]]]) -> str | None:
    """The cause and the remedy, for (query, response) as words or ids. Sound data ends it early."""
    queries, responses, only_copies = set(), set(), True
    for query, response in (map(tuple, pair) for pair in pairs):
        queries.add(hash(query))
        responses.add(hash(response))
        only_copies &= query == response
        if len(queries) > 1 and len(responses) > 1 and not only_copies:
            return None
    if len(queries) < 2:
        cause = "every training query is the same"
    elif len(responses) < 2:
        cause = "every training response is the same"
    else:
        cause = "every training response is a copy of its query"
    return (
        f"{cause}, so a calibrator cannot learn what fits. "
        "Check which columns were read, or add other pairs."
    )
