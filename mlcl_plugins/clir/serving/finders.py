"""Where a translated query is searched: in mlcl's own index, or in an engine."""

from typing import NamedTuple, Protocol

from mlcl_plugins.clir.search.engines import Words, surface_words
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.texts import Texts
from mlcl_plugins.clir.serving.weighting import Translation


class Found(NamedTuple):
    id: str
    score: float
    title: str
    text: str
    earned: dict[str, float]  # each word's part of the score, if that was asked for


class Finder(Protocol):
    def words(self, translation: Translation) -> Words:
        """Those that are searched for here."""

    def ranking(self, translation: Translation, depth: int) -> list[tuple[str, float]]:
        """Ids and scores, the best first."""

    def documents(self, translation: Translation, depth: int, *, explain: bool) -> list[Found]: ...

    def has(self, key: str) -> bool: ...

    def count(self) -> int:
        """The number of documents. It raises if they cannot be searched."""


class OwnIndex:
    def __init__(self, index: Index, texts: Texts | None) -> None:
        self._index, self._texts = index, texts
        # Map every file now, since a snapshot's files lose their names once it is open.
        index.find(index.ids([0]))
        index.values(0, index.by_term.columns[:1])

    def words(self, translation: Translation) -> Words:
        return surface_words(translation.query, self._index)

    def ranking(self, translation: Translation, depth: int) -> list[tuple[str, float]]:
        documents, scores = self._index.search(translation.query, depth)
        return list(zip(self._index.ids(documents), scores.tolist(), strict=True))

    def documents(self, translation: Translation, depth: int, *, explain: bool) -> list[Found]:
        index, (terms, weights) = self._index, translation.query
        documents, scores = index.search(translation.query, depth)
        earned = {
            index.surfaces[term]: (weight * index.values(term, documents)).tolist()
            for term, weight in (zip(terms, weights, strict=True) if explain else ())
        }
        rows = zip(index.ids(documents), scores.tolist(), documents.tolist(), strict=True)
        return [
            Found(
                key,
                score,
                *(self._texts[document] if self._texts else ("", "")),
                {word: parts[rank] for word, parts in earned.items() if parts[rank]},
            )
            for rank, (key, score, document) in enumerate(rows)
        ]

    def has(self, key: str) -> bool:
        return self._index.ids(self._index.find([key])) == [key]

    def count(self) -> int:
        return self._index.size
