"""Where a translated query is searched: in mlcl's own index, or in an engine."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from mlcl_plugins.clir.search.collection import opaque_id
from mlcl_plugins.clir.search.engines import FLAT, Words, surface_words
from mlcl_plugins.clir.search.fields import Fields
from mlcl_plugins.clir.search.index import Index, Ranking
from mlcl_plugins.clir.serving.texts import Filter, Texts
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.files.errors import InputError


class Found(NamedTuple):
    id: str
    score: float
    title: str
    text: str
    fields: Fields
    earned: dict[str, float]  # each word's part of the score, if that was asked for


class Finder(Protocol):
    def words(self, translation: Translation) -> Words:
        """Those that are searched for here."""

    def ranking(
        self, translation: Translation, depth: int, filter: Filter | None = None
    ) -> list[tuple[str, float]]:
        """Ids and scores, the best first."""

    def documents(
        self,
        translation: Translation,
        depth: int,
        *,
        explain: bool,
        offset: int = 0,
        filter: Filter | None = None,
    ) -> list[Found]:
        """The `depth` best after the first `offset`."""

    def document(self, key: str) -> Found | None: ...

    def count(self) -> int:
        """The number of documents. It raises if they cannot be searched."""


class OwnIndex:
    """A translation brings its own view of the index, with its language's weights for fields."""

    def __init__(self, index: Index, texts: Texts | None, views: Iterable[Index] = ()) -> None:
        self._index, self._texts = index, texts
        # Map every file now, since a snapshot's files lose their names once it is open.
        for view in (index, *views):
            view.find(view.ids([0]))
            view.values(0, view.by_term.columns[:1])

    def words(self, translation: Translation) -> Words:
        return surface_words(translation.query, self._index)

    def ranking(
        self, translation: Translation, depth: int, filter: Filter | None = None
    ) -> list[tuple[str, float]]:
        documents, scores = self._search(translation, depth, filter)
        return list(zip(self._index.ids(documents), scores.tolist(), strict=True))

    def documents(
        self,
        translation: Translation,
        depth: int,
        *,
        explain: bool,
        offset: int = 0,
        filter: Filter | None = None,
    ) -> list[Found]:
        index, query = translation.index, translation.query
        scoring, groups = translation.structure() if explain else FLAT
        ranking = self._search(translation, offset + depth, filter)
        documents, scores = ranking.documents[offset:], ranking.scores[offset:]
        earned = {
            index.surfaces[term]: (weight * index.values(term, documents)).tolist()
            for term, weight in (zip(query.terms, query.weights, strict=True) if explain else ())
        }
        rows = zip(index.ids(documents), scores.tolist(), documents.tolist(), strict=True)
        return [
            Found(
                key,
                score,
                *self._text(document),
                scoring.counted(
                    {w: parts[rank] for w, parts in earned.items() if parts[rank]}, groups
                ),
            )
            for rank, (key, score, document) in enumerate(rows)
        ]

    def document(self, key: str) -> Found | None:
        try:
            key = opaque_id(key, "")
        except InputError:  # no document can have such an id
            return None
        (document,) = self._index.find([key]).tolist()
        if self._index.ids([document]) != [key]:
            return None
        return Found(key, 0.0, *self._text(document), {})

    def _search(self, translation: Translation, depth: int, filter: Filter | None) -> Ranking:
        index, query = translation.index, translation.query
        if filter and self._texts:
            return index.search_exhaustively(query, depth, among=self._texts.passing(filter))
        return index.search(query, depth)

    def _text(self, document: int) -> tuple[str, str, Fields]:
        return self._texts[document] if self._texts else ("", "", {})

    def count(self) -> int:
        return self._index.size
