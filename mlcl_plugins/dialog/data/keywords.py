"""Keywords of responses by TextRank (Mihalcea and Tarau, 2004), for the memory of section 2.5."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array

_DAMPING = 0.85
_FUNCTION_WORDS = 100  # the commonest words stand in for a stop list, in any language
_PER_RESPONSE = 3


def text_rank(
    sentences: Callable[[], Iterable[Sequence[str]]], is_word: Callable[[str], bool] = str.isalpha
) -> dict[str, float]:
    """Rank content words on one graph for the whole corpus; a response alone is too short.

    `sentences` is called twice, so that the corpus can be streamed.
    """
    counts = Counter(word for words in sentences() for word in words if is_word(word))
    ranked = [word for word, _ in counts.most_common()]
    content = ranked[min(_FUNCTION_WORDS, len(ranked) // 10) :]
    ids = {word: index for index, word in enumerate(content)}

    neighbours = (
        pair
        for words in sentences()
        for pair in itertools.pairwise(ids[word] for word in words if word in ids)
        if pair[0] != pair[1]
    )
    graph = csr_array((len(ids), len(ids)))
    while block := list(itertools.islice(neighbours, 500_000)):
        graph += coo_array((np.ones(len(block)), np.array(block).T), graph.shape).tocsr()
    return dict(zip(content, page_rank(graph + graph.T).tolist(), strict=True))


def page_rank(graph: csr_array) -> np.ndarray:
    """Solve WS(i) = (1 - d) + d * sum_j w_ji / (sum_k w_jk) * WS(j) on a symmetric graph."""
    degrees = np.maximum(graph.sum(axis=1), 1)
    scores = np.ones(graph.shape[0])
    for _ in range(100):  # the error shrinks by the damping factor each time
        scores = 1 - _DAMPING + _DAMPING * (graph @ (scores / degrees))
    return scores


def keywords_of(words: Sequence[str], ranks: dict[str, float]) -> list[str]:
    candidates = [word for word in dict.fromkeys(words) if word in ranks]
    return sorted(candidates, key=lambda word: -ranks[word])[:_PER_RESPONSE]
