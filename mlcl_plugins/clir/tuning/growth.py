"""A lexicon learned from tuning queries and their relevant documents."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from mlcl_plugins.clir.forest.packed import (
    EMPTY_WORD,
    Forest,
    ForestBuilder,
    Names,
    Vocabulary,
    chain,
)
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.lexicon import Lexicon, learn_lexicon
from mlcl_plugins.clir.translators.model_one import Texts
from mlcl_plugins.clir.tuning.queries import Judgements
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.function_words import function_words

GROWN = "grown:"
# Untuned, a word's new translations compete with nothing by their probabilities.
GROWN_WEIGHTS = {
    f"{GROWN}forward": 0.5,
    f"{GROWN}backward": 0.5,
    f"{GROWN}evidence": 0.0,
    f"{GROWN}part": 0.0,
    f"{GROWN}word": 0.0,
}
FOLDS = 10

_WIDTH = 10
_DOCUMENTS_PER_QUERY = 5
_TERMS_PER_DOCUMENT = 100
# A teacher's guess must be in so many of its word's documents, in such a share of them, and so many
# times more often than in the others.
_LEAST_DOCUMENTS, _LEAST_SHARE, _LEAST_LIFT = 3, 0.5, 2


class LexiconLearner:
    """Each tuning query and one of its relevant documents count as a sentence pair."""

    def __init__(
        self,
        queries: Sequence[str],
        judged: Sequence[Judgements],
        index: Index,
        analyser: Analyser,
        may_store: Callable[[str], bool],
        *,
        translated: Collection[str] | None = None,
    ) -> None:
        """`may_store` says which terms of the queries a lexicon may hold.

        `translated` is given if the judgements are a teacher's guesses. These terms, which a source
        translates, then grow nothing, and the others grow only what has clear evidence.
        """
        self._may_store, self._translated = may_store, translated
        self._terms, self._words = Vocabulary(), Vocabulary()
        pairs = [
            (number, document)
            for number, judgements in enumerate(judged)
            for document in judgements.relevant[:_DOCUMENTS_PER_QUERY].tolist()
        ]
        self._function_terms = set(map(analyser.term, function_words(analyser)))
        self._queries = np.array([number for number, _ in pairs], np.int64)
        sources = [
            [self._terms[term] for term in dict.fromkeys(analyser.terms(queries[number]))]
            for number, _ in pairs
        ]
        targets = [list(self._document(index, document)) for _, document in pairs]
        self._source, self._target = Texts.of(sources), Texts.of(targets)
        if translated is not None:
            self._pairs_of_term = _holders(sources, self._terms)
            self._pairs_of_word = _holders(targets, self._words)

    def lexicon(self, *, without_fold: int | None = None) -> Lexicon:
        """A query's own documents would make its entries look infallible during tuning. So query
        n, in fold n % FOLDS, gets a lexicon from the other folds."""
        keep = self._queries % FOLDS != without_fold
        learned = learn_lexicon(
            self._source.select(keep),
            self._target.select(keep),
            self._terms.strings,
            self._words.strings,
            width=_WIDTH,
            unaligned=0.3,
            diagonal=0,
        )
        # Function words stay in the alignment, where they absorb what every document has.
        entries = {
            term: rows for term, rows in learned.entries.items() if term not in self._function_terms
        }
        if self._translated is not None:
            entries = {
                term: clear
                for term, rows in entries.items()
                if term not in self._translated
                if (clear := [row for row in rows if self._is_clear(term, row[0], keep)])
            }
        storable = self._storable
        return Lexicon(
            storable(entries), storable(learned.frequencies), storable(learned.deletions)
        )

    def _is_clear(self, term: str, word: str, keep: np.ndarray) -> bool:
        own = {pair for pair in self._pairs_of_term[term] if keep[pair]}
        holders = self._pairs_of_word[word]
        both = len(own & holders)
        elsewhere = (len(holders) - both) / max(len(keep) - len(own), 1)
        least_share = max(_LEAST_SHARE, _LEAST_LIFT * elsewhere)
        return both >= max(_LEAST_DOCUMENTS, least_share * len(own))

    def _storable(self, table: dict[str, Any]) -> dict[str, Any]:
        return {term: value for term, value in table.items() if self._may_store(term)}

    def _document(self, index: Index, document: int) -> Iterator[int]:
        start, terms, values = index.by_document
        span = slice(start[document], start[document + 1])
        best = terms[span][np.argsort(-values[span], kind="stable")[:_TERMS_PER_DOCUMENT]]
        return (self._words[index.surfaces[term]] for term in best.tolist())


def _holders(texts: list[list[int]], vocabulary: Vocabulary) -> dict[str, set[int]]:
    """The texts that have each string."""
    holders = defaultdict(set)
    for number, text in enumerate(texts):
        for word in text:
            holders[vocabulary.strings[word]].add(number)
    return holders


class GrownLattices:
    """For each word of a query, a choice between its grown translations and nothing.

    The forest of these choices stands beside any translator's candidates.
    """

    def __init__(self, lexicon: Lexicon, analyser: Analyser, names: Names) -> None:
        self._lexicon, self._analyser, self._names = lexicon, analyser, names
        self._features = [names.features[name] for name in GROWN_WEIGHTS]
        self._choices: dict[str, list[Forest]] = {}

    def forest(self, query: str) -> Forest:
        choices: list[Forest] = []
        places: dict[str, range] = {}
        order: list[int] = []
        for word in self._analyser.words(query):
            if word not in self._choices:
                self._choices[word] = self._choices_for(word)
            if word not in places:
                places[word] = range(len(choices), len(choices) + len(self._choices[word]))
                choices += self._choices[word]
            order += places[word]
        return chain(choices, order)

    def knows(self, word: str) -> bool:
        entries = self._lexicon.entries
        return self._analyser.term(word) in entries or any(t in entries for t in self._terms(word))

    def _terms(self, word: str) -> list[str]:
        """Its own, and those of its parts."""
        return [self._analyser.term(word), *self._lexicon.compound_parts(word, self._analyser)]

    def _choices_for(self, word: str) -> list[Forest]:
        words = self._names.words
        choices = []
        for place, term in enumerate(self._terms(word)):
            if entries := self._lexicon.entries.get(term):
                builder, source = ForestBuilder(word), [words[word]]
                builder.add_edge([EMPTY_WORD], {}, source)
                for target, forward, backward, evidence in entries:
                    amounts = [forward, backward, evidence, float(place > 0), 1.0]
                    features = dict(zip(self._features, amounts, strict=True))
                    builder.add_edge([words[target]], features, source)
                builder.close_node()
                choices.append(builder.finish())
        return choices
