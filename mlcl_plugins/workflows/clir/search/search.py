"""Search prepared data, into a TREC run."""

from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.clir.search.engines import lucene_query, surface_words
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.search.runs import run_lines
from mlcl_plugins.clir.tuning.searcher import NamedQueries
from mlcl_plugins.files.errors import excerpts, note
from mlcl_plugins.workflows.clir.search.loading import open_searcher, protect_data
from mlcl_plugins.workflows.clir.search.query_source import QuerySource

_ANNOUNCED_WORDS = 12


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
