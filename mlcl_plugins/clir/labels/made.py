"""Queries made from the documents: a sentence's words, translated back by the user's sources.

A document holds every word of its own sentence, and no real query is so lucky. So the words
that the rest of the document lacks change places with such words of other queries.
"""

import heapq
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mlcl_plugins.clir.labels.gathering import digest
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.text.analyser import Analyser, split_sentences

_MAX_SENTENCES = 200  # of a document, the first
_MAX_WORDS = 16
_FEWEST_SHARED = 2  # words with the rest of the document


class MadeQuery(NamedTuple):
    document: str
    text: str


class _Sentence(NamedTuple):
    document: str
    shared: list[str]  # the words that the rest of the document has too
    own: list[str]


def make_queries(
    documents: Iterable[tuple[str, str]], mixture: Mixture, count: int
) -> list[MadeQuery]:
    """Up to `count`, spread over as many of the documents (id, text) as can be."""
    chance, target = random.Random(0), mixture.target
    sample = heapq.nsmallest(count, documents, key=lambda document: digest(document[0]))
    each = math.ceil(count / max(len(sample), 1))
    found = [_sentences(key, text, target, each, chance) for key, text in sample]
    sentences = list(filter(None, itertools.chain(*itertools.zip_longest(*found))))[:count]
    strays = [word for sentence in sentences for word in sentence.own]
    chance.shuffle(strays)
    sources = _back_translations(mixture)

    def back(word: str) -> str:
        """A word that no source has stays as it is, as a name would."""
        odds = sources.get(target.term(word))
        return chance.choices(list(odds), list(odds.values()))[0] if odds else word

    queries = []
    for sentence in sentences:
        words = sentence.shared + [strays.pop() for _ in sentence.own]
        chance.shuffle(words)
        queries.append(MadeQuery(sentence.document, " ".join(map(back, words))))
    return queries


def _sentences(
    document: str, text: str, analyser: Analyser, count: int, chance: random.Random
) -> list[_Sentence]:
    """In a document that repeats too little, such as a catalogue's line, all words are kept."""
    by_term = [
        {term: word for word in analyser.words(sentence) if (term := analyser.term(word))}
        for sentence in dict.fromkeys(split_sentences(text)[:_MAX_SENTENCES])
    ]
    uses = Counter(term for words in by_term for term in words)
    repeating, whole = [], []
    for words in filter(None, by_term):
        terms = list(words)[:_MAX_WORDS]
        shared = [words[term] for term in terms if uses[term] > 1]
        own = [words[term] for term in terms if uses[term] == 1]
        whole.append(_Sentence(document, shared + own, []))
        if len(shared) >= _FEWEST_SHARED:
            repeating.append(_Sentence(document, shared, own))
    usable = repeating or whole
    return chance.sample(usable, min(count, len(usable)))


def _back_translations(mixture: Mixture) -> dict[str, dict[str, float]]:
    """For each of the documents' terms e, source words f with odds of about p(f|e)."""
    found: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for source, target, odds in _entries(mixture):
        if " " not in source + target and source not in mixture.headwords.function_words:
            found[mixture.target.term(target.casefold())][source] += odds
    return found


def _entries(mixture: Mixture) -> Iterator[tuple[str, str, float]]:
    if dictionary := mixture.dictionary:
        for key in (key for key in dictionary if " " not in key):
            yield from ((form, target, back) for form, target, _, back in dictionary.get(key))
    if parallel := mixture.parallel:
        for term, _, _, entries in itertools.chain.from_iterable(map(parallel.get, parallel)):
            yield from ((term, target, math.exp(back)) for target, _, back in entries)
