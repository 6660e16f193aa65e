"""What may be stored or shown of the queries that people typed.

A query in a log may hold a name or an address, and bundles and reports are passed around. So what
comes only from a log or from clicks goes into them only if several different queries have it.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import TypeVar

from mlcl_plugins.clir.labels.labelled import GIVEN, MADE, LabelledQueries
from mlcl_plugins.text.analyser import Analyser

MIN_QUERIES = 3
PUBLIC_ORIGINS = (GIVEN, MADE)

_Item = TypeVar("_Item", bound=Hashable)


class QueryPrivacy:
    def __init__(
        self, texts: Mapping[str, str], private: Collection[str], analyser: Analyser
    ) -> None:
        """`texts` are by the queries' ids, and `private` holds some of those."""
        self.private, self._analyser = set(private), analyser
        self._words = {key: frozenset(analyser.words(text)) for key, text in texts.items()}

    @classmethod
    def of(cls, labelled: LabelledQueries, analyser: Analyser) -> "QueryPrivacy":
        texts = {key: labelled.texts[key] for qrels in labelled.splits.values() for key in qrels}
        private = [key for key in texts if labelled.origins.get(key) not in PUBLIC_ORIGINS]
        return cls(texts, private, analyser)

    def common(self, items: Iterable[tuple[str, Iterable[_Item]]]) -> set[_Item]:
        """Of each query's items, those that a public query or enough private ones have.

        Queries with the same words, in any order, count as one.
        """
        public: set[_Item] = set()
        counts: Counter[_Item] = Counter()
        counted: set[frozenset[str]] = set()
        for key, own in items:
            if key not in self.private:
                public.update(own)
            elif self._words[key] not in counted:
                counted.add(self._words[key])
                counts.update(set(own))
        return public.union(item for item, count in counts.items() if count >= MIN_QUERIES)

    @functools.cached_property
    def common_words(self) -> set[str]:
        return self.common(self._words.items())

    @functools.cached_property
    def common_terms(self) -> set[str]:
        return self.common((k, map(self._analyser.term, own)) for k, own in self._words.items())

    def may_show(self, key: str) -> bool:
        """Whether the whole query may be shown. Words that are each common may name one person."""
        if key not in self.private:
            return True
        own = self._words[key]
        alike = (words for words in self._distinct if own <= words)
        return own <= self.common_words and any(itertools.islice(alike, MIN_QUERIES - 1, None))

    @functools.cached_property
    def _distinct(self) -> set[frozenset[str]]:
        return set(self._words.values())
