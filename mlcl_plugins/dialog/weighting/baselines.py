"""The paper's baselines and our controls, each as numbers for every training token.

The paper gives no formula for RW or DF; docs/guides/comparing.md gives our reading.
"""

from collections import Counter

import numpy as np

from mlcl_plugins.dialog.data.tokens import EOS, Pairs, Ragged, surprisal
from mlcl_plugins.dialog.data.vectors import unit

DF_SHARE = 0.64  # what the paper's DF+ keeps: 334,471 of 522,881 pairs
FILTER_SHARE = 0.8  # what the control `filtered` keeps


def best_share(scores: np.ndarray, share: float) -> np.ndarray:
    """A mask of the highest scores. Of equal scores, earlier ones win."""
    keep = np.zeros(len(scores), dtype=bool)
    keep[np.argsort(-scores, kind="stable")[: round(share * len(scores))]] = True
    return keep


def per_token(values: np.ndarray, responses: Ragged) -> np.ndarray:
    return np.repeat(values, responses.sizes)


def sentence_means(scores: np.ndarray, responses: Ragged) -> np.ndarray:
    """(responses,) the mean score of each one's words."""
    sums = np.add.reduceat(scores * (responses.flat != EOS), responses.starts)
    return sums / np.maximum(responses.sizes - 1, 1)


def reweighting(responses: Ragged) -> np.ndarray:
    """S2S-RW: less weight for a response whose bigrams are common, or whose length is unusual."""

    def bigrams(row: np.ndarray) -> list[tuple[int, int]]:
        tokens = row.tolist()
        return list(zip([EOS, *tokens], tokens, strict=False))

    counts = Counter(bigram for row in responses for bigram in set(bigrams(row)))
    commonness = np.array([np.mean(np.log([counts[b] for b in bigrams(row)])) for row in responses])
    oddness = np.abs(responses.sizes - responses.sizes.mean()) / responses.sizes.mean()
    return (np.exp(-commonness / max(commonness.mean(), 1e-9)) + np.exp(-oddness)) / 2


def topical_similarity(pairs: Pairs, queries: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """S2S-DF's criterion: the cosine of the two sides' mean vectors, given each side's table."""
    return np.array(
        [
            unit(queries[query[:-1]].sum(0)) @ unit(responses[response[:-1]].sum(0))
            for query, response in zip(pairs.queries, pairs.responses, strict=True)
        ]
    )


def shuffled_among_words(scores: np.ndarray, responses: Ragged, *, seed: int) -> np.ndarray:
    words = responses.flat != EOS
    shuffled = np.array(scores)
    shuffled[words] = np.random.default_rng(seed).permutation(shuffled[words])
    return shuffled


def rarity(responses: Ragged) -> np.ndarray:
    """Each token's -log frequency."""
    return surprisal(responses.counts(int(responses.flat.max()) + 1))[responses.flat]
