"""How well responses suit their queries, in the eyes of a sentence encoder."""

from collections.abc import Callable, Sequence

import numpy as np

from mlcl_plugins.dialog.evaluation.metrics import Statistics


def add_relevance(
    statistics: Sequence[Statistics],
    systems: Sequence[Sequence[str]],
    queries: Sequence[str],
    judge: Callable[[Sequence[str]], np.ndarray],
) -> None:
    """The cosine of a response with its query, less its mean cosine with all the queries.

    The subtraction gives a response that suits every query equally a score of 0. Nothing scores
    higher than the query itself, so `relevance_no_echo` gives an echo 0 too.
    """
    texts = [text.lower() for system in (queries, *systems) for text in system]
    ends = np.cumsum([len(system) for system in (queries, *systems)])
    asked, *answers = np.split(judge(texts), ends[:-1])
    for found, vectors in zip(statistics, answers, strict=True):
        own = asked[: len(vectors)]
        relevance = (vectors * (own - own.mean(0))).sum(1)
        found.means["relevance"] = relevance
        found.means["relevance_no_echo"] = relevance * (1 - found.means["echo"])
