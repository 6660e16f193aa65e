"""Wrong responses that borrow the query's words, so that borrowing earns a calibrator nothing.

True responses share rare words with their queries, and swapped ones do not. A calibrator that
learns only this makes a parrot of any generator that can copy. Sentences are ids that end in EOS.
"""

import numpy as np

from mlcl_plugins.dialog.data.tokens import EOS, UNK, surprisal


class RareWords:
    """`counts` is (vocabulary,). A word is rare if it is more surprising than the mean token."""

    def __init__(self, counts: np.ndarray) -> None:
        surprise = surprisal(counts)
        self._is_rare = surprise > np.average(surprise, weights=counts)
        self._is_rare[: UNK + 1] = False

    def shared(self, query: np.ndarray, response: np.ndarray) -> list[int]:
        """The response's rare words that the query has too."""
        asked = set(query.tolist())
        return [word for word in response[self._is_rare[response]].tolist() if word in asked]

    def grafted(
        self, response: np.ndarray, words: list[int], random: np.random.Generator
    ) -> np.ndarray:
        """The response with `words` in place of its own rare ones, and then of any others."""
        body = response[:-1].copy()
        places = np.argsort(random.random(len(body)) - self._is_rare[body])[: len(words)]
        body[np.sort(places)] = words[: len(places)]
        return np.append(body, EOS)


def echo_of(query: np.ndarray, other: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A whole, partial or reworded echo. What it does not take from the query is from `other`."""
    asked, own = query[:-1], other[:-1]
    length = random.integers((len(asked) + 1) // 2, len(asked) + 1)
    start = random.integers(len(asked) - length + 1)
    span, few = asked[start : start + length], random.integers(1, 4)
    match random.integers(4):
        case 0:  # its end, or all of it
            pieces = [asked[random.integers(len(asked) // 2 + 1) :]]
        case 1:  # a part, with the opening and the last mark of an answer: "yes , i like tea ."
            pieces = [own[:few], span, own[-1:]]
        case 2:  # a part, and then something else
            pieces = [span, own[-max(int(length) // 2, 1) :]]
        case _:  # reworded: in another order, with some words gone
            turned = np.roll(asked[:-1], -start)
            pieces = [own[: few - 1], turned[random.random(len(turned)) < 0.8], own[-1:]]
    return np.concatenate([*pieces, [EOS]])
