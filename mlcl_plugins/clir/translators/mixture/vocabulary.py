"""Which words the documents use, and how many of them use each."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.text.spellings import consonants, name_key, rough_sound

_FEWEST_CONSONANTS = 3  # a shorter loan sounds like too many words
_LEAST_LIKENESS = 0.6
_MAX_ALIKE = 20
_LEAST_OVERLAP = 0.3


def save_vocabulary(folder: Path, index: Index) -> None:
    """Saved again from another index, it fits a stored mixture to those documents."""
    counts = np.diff(index.by_term.start)
    names, sounds = defaultdict(list), defaultdict(list)
    for word in (word for word in commonest_words(index) if not set(word) & set(".+#")):
        names[name := name_key(word)].append(word)
        if word.isalpha() and len(key := consonants(rough_sound(name))) >= _FEWEST_CONSONANTS:
            sounds[key].append(word)
    by_term = dict(zip(index.terms.strings, counts.tolist(), strict=True))
    save_lookup(folder / "usage", by_term | {"": index.size})
    save_lookup(folder / "names", names)
    save_lookup(folder / "sounds", {key: words[:_MAX_ALIKE] for key, words in sounds.items()})


def likeness(words: Sequence[str], counts: np.ndarray, index: Index) -> float:
    """How like the documents a text with these word counts is, up to 1.

    It is the overlap of two distributions over terms, with a floor for tiny texts.
    """
    terms = [index.analyser.term(word) for word in words]
    total = max(sum(count for term, count in zip(terms, counts.tolist(), strict=True) if term), 1)
    shares = np.diff(index.by_term.start) / index.by_term.start[-1]
    shared = (
        min(count / total, shares[index.terms[term]])
        for term, count in zip(terms, counts.tolist(), strict=True)
        if term in index.terms
    )
    return max(float(sum(shared)), _LEAST_OVERLAP)


def commonest_words(index: Index) -> list[str]:
    """One for each term, by the number of their documents."""
    order = np.argsort(-np.diff(index.by_term.start), kind="stable")
    return [index.surfaces[term] for term in order.tolist()]


class DocumentVocabulary:
    def __init__(self, folder: Path) -> None:
        self._counts, self._names, self._sounds = (
            Lookup(folder / name) for name in ("usage", "names", "sounds")
        )
        self.size: int = self._counts.get("")

    def documents(self, term: str) -> int:
        return self._counts.get(term, 0)

    def named(self, name: str) -> list[str]:
        """The words that have this `name_key`."""
        return self._names.get(name, []) if name else []

    def sounding_like(self, name: str) -> dict[str, float]:
        """The words that a loan with this `name_key` may come from, and their likeness up to 1."""
        sound = rough_sound(name)
        likeness = {
            word: difflib.SequenceMatcher(None, sound, rough_sound(name_key(word))).ratio()
            for word in self._sounds.get(consonants(sound), ())
        }
        return {word: ratio for word, ratio in likeness.items() if ratio >= _LEAST_LIKENESS}
