"""Which words the documents use, and how many of them use each."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.text.spellings import (
    cognate_key,
    consonants,
    name_key,
    plain_letters,
    rough_sound,
)

_FEWEST_CONSONANTS = 3  # a shorter loan sounds like too many words
_LEAST_LIKENESS = 0.6
_MAX_ALIKE = 20
_LEAST_OVERLAP = 0.3
_SHORTEST_COGNATE, _LEAST_COGNATE_LIKENESS = 4, 0.75
_ENDING_LOST = 0.93  # what the likeness is multiplied by, if a last consonant has no counterpart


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
    save_lookup(folder / "cognates", _by_cognate_key(index))


def _by_cognate_key(index: Index) -> dict[str, list[str]]:
    """Each term's word, under its own key and under its stem's."""
    words: dict[str, list[str]] = defaultdict(list)
    for word in filter(str.isalpha, commonest_words(index)):
        forms = map(plain_letters, (word, index.analyser.term(word)))
        for key in dict.fromkeys(map(cognate_key, forms)):
            if len(key) >= _SHORTEST_COGNATE and len(words[key]) < _MAX_ALIKE:
                words[key].append(word)
    return words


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


def spelt_alike(word: str, other: str) -> float:
    """From 0 to 1."""
    return 1.0 if word == other else difflib.SequenceMatcher(None, word, other).ratio()


class DocumentVocabulary:
    def __init__(self, folder: Path) -> None:
        self._counts, self._names, self._sounds = (
            Lookup(folder / name) for name in ("usage", "names", "sounds")
        )
        has_cognates = (folder / "cognates.sums").exists()  # which 0.3.0 did not store
        self._cognates = Lookup(folder / "cognates") if has_cognates else {}
        self.size: int = self._counts.get("")

    def documents(self, term: str) -> int:
        return self._counts.get(term, 0)

    def named(self, name: str) -> list[str]:
        """The words that have this `name_key`."""
        return self._names.get(name, []) if name else []

    def cognates(self, word: str, stem: str, their_stem: Callable[[str], str]) -> dict[str, float]:
        """The words that may have the same origin as this one, and their likeness up to 1."""
        own = plain_letters(word), plain_letters(stem)
        keys = dict.fromkeys(map(cognate_key, own), 1.0)
        shorter = {key[:-1]: _ENDING_LOST for key in keys if len(key) > _SHORTEST_COGNATE + 1}
        found = {
            each: fit
            for key, fit in (shorter | keys).items()
            for each in self._cognates.get(key, ())
        }
        likeness = {
            each: fit * max(map(spelt_alike, own, map(plain_letters, (each, their_stem(each)))))
            for each, fit in found.items()
        }
        return {each: ratio for each, ratio in likeness.items() if ratio >= _LEAST_COGNATE_LIKENESS}

    def sounding_like(self, name: str) -> dict[str, float]:
        """The words that a loan with this `name_key` may come from, and their likeness up to 1."""
        sound = rough_sound(name)
        likeness = {
            word: spelt_alike(sound, rough_sound(name_key(word)))
            for word in self._sounds.get(consonants(sound), ())
        }
        return {word: ratio for word, ratio in likeness.items() if ratio >= _LEAST_LIKENESS}
