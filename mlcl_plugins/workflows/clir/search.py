"""Search prepared data: many queries into a run, or one at a time."""

from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.clir.search.collection import as_sentences
from mlcl_plugins.clir.search.engines import lucene_query, surface_words
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.runs import run_lines
from mlcl_plugins.clir.tuning.searcher import NamedQueries
from mlcl_plugins.files.errors import excerpt, excerpts, note, warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.clir.forests import require_count
from mlcl_plugins.workflows.clir.loading import open_searcher, protect_data
from mlcl_plugins.workflows.clir.query_source import EMPTY_ADVICE, QuerySource

_ANNOUNCED_WORDS = 12


class Retriever:
    """Searches the index of a prepared folder, with a tuned checkpoint or the untuned weights."""

    def __init__(
        self,
        data: PathLike,
        checkpoint: PathLike | None = None,
        *,
        posterior: bool = False,
        max_terms: int | None = None,
        glossary: PathLike | None = None,
    ) -> None:
        """`posterior` searches with expected counts, whatever the checkpoint was tuned for."""
        if max_terms is not None:
            require_count("max_terms", max_terms)
        self._searcher = open_searcher(
            data, checkpoint, posterior=posterior, max_terms=max_terms, glossary=glossary
        )

    def search(
        self, query: str, *, translation: str | None = None, depth: int = 10
    ) -> list[tuple[str, float]]:
        """Document ids and scores, best first. `translation` replaces the embedded translator."""
        require_count("depth", depth)
        _, ranking = next(self._searcher.results(self._query(query, translation), depth))
        return ranking

    def weighted_words(self, query: str, *, translation: str | None = None) -> dict[str, float]:
        """What `search` searches for, as words that another engine can stem. Strongest first."""
        _, weighted = next(self._query(query, translation))
        return dict(surface_words(weighted, self._searcher.data.index))

    def untranslated(self, query: str) -> list[str]:
        """The words for which nothing is searched, and which a glossary could supply."""
        return self._searcher.untranslated(query)

    def _query(self, text: str, translation: str | None) -> NamedQueries:
        if translation is None:
            ((key, query),) = self._searcher.redecode(*as_sentences({"": text}))
        else:
            ((key, query),) = self._searcher.from_texts([""], [text], [translation])
        if not len(query.terms):
            warn(
                f"the query {excerpt(text)} has no translation that a document has. {EMPTY_ADVICE}"
            )
        return iter([(key, query)])


def search_queries(
    data: Path,
    checkpoint: Path | None,
    source: QuerySource,
    *,
    posterior: bool,
    max_terms: int | None,
    glossary: Path | None = None,
    depth: int,
    out: Path | None,
) -> Iterator[str]:
    """The lines of a TREC run. `out` is where the caller will put them, which must be no input."""
    protect_data([out], data, [checkpoint, glossary, *source.files()])
    searcher = open_searcher(
        data, checkpoint, posterior=posterior, max_terms=max_terms, glossary=glossary
    )
    queries = source.weighted_queries(searcher)
    if source.typed:
        queries = _announced(queries, searcher.data.index)
        is_translated_here = searcher.data.has_translator and not source.candidates
        if is_translated_here and (lost := searcher.untranslated("\n".join(source.typed))):
            note(f"No translation was found for {excerpts(list(dict.fromkeys(lost)))}.")
    return run_lines(searcher.results(queries, depth, real_ids=not source.typed))


def _announced(queries: NamedQueries, index: Index) -> NamedQueries:
    for key, query in queries:
        words = surface_words(query, index)
        shown = lucene_query(words[:_ANNOUNCED_WORDS], None)
        if len(words) > _ANNOUNCED_WORDS:
            shown += " ..."
        note(f"query {key}: {shown if words else 'none of its terms is in the index'}")
        yield key, query
