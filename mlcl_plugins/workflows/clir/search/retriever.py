"""Search from Python, one query at a time."""

from typing import Any

from mlcl_plugins.clir.serving.answers import Answer, Document, Wanted
from mlcl_plugins.clir.serving.opensearch import EngineAddress
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.files.errors import InputError, excerpt, warn
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.workflows.clir.search.loading import open_search_box
from mlcl_plugins.workflows.clir.search.search import EMPTY_ADVICE
from mlcl_plugins.workflows.clir.translation.forests import require_count


class Retriever:
    """Searches a bundle, or prepared data with a tuned checkpoint or the untuned weights.

    It is safe to share between threads. Without `lang`, a bundle works out a query's language.
    `translation` is an outside translator's. `filter` maps fields to a value, or a list of them.
    """

    def __init__(
        self,
        data: PathLike,
        checkpoint: PathLike | None = None,
        *,
        posterior: bool = False,
        max_terms: int | None = None,
        glossary: PathLike | None = None,
        engine: str | None = None,
        index: str | None = None,
        field: str = "text",
    ) -> None:
        """`posterior` searches with expected counts, whatever the checkpoint was tuned for."""
        if max_terms is not None:
            require_count("max_terms", max_terms)
        if bool(engine) != bool(index):
            raise InputError("engine and index go together. Give both, or neither.")
        self._box = open_search_box(
            data,
            checkpoint,
            posterior=posterior,
            max_terms=max_terms,
            glossary=glossary,
            engine=EngineAddress(engine, index, field) if engine and index else None,
        )

    @property
    def languages(self) -> list[str]:
        """The codes that `lang` may be: the query languages, and then the documents'."""
        return list(self._box.languages.codes)

    def language(self, query: str) -> str:
        """The one that the query is taken to be in, when no `lang` is given."""
        return self._box.language(query)

    def search(
        self,
        query: str,
        *,
        lang: str | None = None,
        translation: str | None = None,
        depth: int = 10,
        filter: Wanted | None = None,
    ) -> list[tuple[str, float]]:
        """Document ids and scores, best first."""
        require_count("depth", depth)
        translated = self._translate(query, translation, lang)
        return self._box.finder.ranking(translated, depth, self._box.filter(filter))

    def answer(
        self,
        query: str,
        *,
        lang: str | None = None,
        translation: str | None = None,
        depth: int = 10,
        offset: int = 0,
        filter: Wanted | None = None,
        explain: bool = False,
    ) -> Answer:
        """The `depth` hits after the first `offset`, and the translations, as the service gives."""
        require_count("depth", depth)
        if offset < 0:
            raise InputError(f"offset is {offset}. Give the number of hits to skip, from 0.")
        return self._box.answer(
            query,
            translation,
            lang=lang,
            depth=depth,
            offset=offset,
            filter=filter,
            explain=explain,
        )

    def document(self, id: str) -> Document:
        """The whole document behind a hit."""
        return self._box.document(str(id))

    def engine_query(
        self,
        query: str,
        *,
        lang: str | None = None,
        field: str | None = None,
        translation: str | None = None,
        filter: Wanted | None = None,
    ) -> dict[str, Any]:
        """The body of a search request to OpenSearch or Elasticsearch."""
        return self._box.engine_query(self._box.translate(query, translation, lang), field, filter)

    def weighted_words(
        self, query: str, *, lang: str | None = None, translation: str | None = None
    ) -> dict[str, float]:
        """The words of `engine_query`: the strongest first, and last any that the index lacks."""
        return dict(self._translate(query, translation, lang).words())

    def term(self, word: str) -> str:
        """What the index holds for one of `weighted_words`: its stem. Empty for a stop word."""
        return self._box.data.index.analyser.term(word)

    def untranslated(self, query: str, *, lang: str | None = None) -> list[str]:
        """The words for which nothing is searched, and which a glossary could supply."""
        return self._box.languages[self._box.language(query, lang=lang)].untranslated(query)

    def _translate(self, text: str, translation: str | None, lang: str | None) -> Translation:
        translated = self._box.translate(text, translation, lang)
        if not len(translated.query.terms) and not self._box.engine:
            warn(
                f"the query {excerpt(text)} has no translation that a document has. {EMPTY_ADVICE}"
            )
        return translated
