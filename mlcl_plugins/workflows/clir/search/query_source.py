"""Which queries a search or an export is for, and where their translations come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlcl_plugins.clir.candidates.reading import beside
from mlcl_plugins.clir.search.collection import as_sentences, read_queries, read_sentences
from mlcl_plugins.clir.serving.answers import SearchBox
from mlcl_plugins.clir.serving.translation import QueryTranslator, Translations
from mlcl_plugins.clir.tuning.data import PreparedData, Split
from mlcl_plugins.files.errors import InputError, note


@dataclass(frozen=True, kw_only=True)
class QuerySource:
    """At most one of `split`, `typed` and `queries`, and one of `candidates` and `translation`."""

    split: str | None = None
    typed: Sequence[str] = ()  # texts, which get the ids 1, 2 and so on
    queries: Path | None = None  # a table of ids and texts
    translation: str | None = None  # of the one typed query
    candidates: Path | None = None
    candidates_format: str | None = None
    lang: str | None = None  # by default, each query's own

    def files(self) -> list[Path | None]:
        """Those that may be read."""
        if not self.candidates:
            return [self.queries]
        named = (beside(self.candidates, suffix) for suffix in (".ids", ".source"))
        return [self.queries, self.candidates, *filter(Path.exists, named)]

    def translations(self, box: SearchBox) -> Translations:
        if not self.candidates and (self.typed or self.queries):
            texts = self._texts().items()
            return ((key, box.translate(text, self.translation, self.lang)) for key, text in texts)
        code = self._query_language(box)
        data, translator = box.data_of[code], box.languages.translators[code]
        if self.candidates:
            translated = self._from_candidates(data, translator, self.candidates)
        else:
            translated = translator.translate_split(self._stored_split(data), data.names)
        return ((key, replace(own, lang=code)) for key, own in translated)

    def _query_language(self, box: SearchBox) -> str:
        """The one language of stored or translated queries."""
        codes = [box.languages.named(self.lang)] if self.lang else list(box.data_of)
        if self.candidates and (len(codes) > 1 or codes[0] not in box.data_of):
            raise InputError(f"say with --lang what was translated: {' or '.join(box.data_of)}.")
        return codes[0] if self.candidates else box.languages.first

    def _from_candidates(
        self, data: PreparedData, translator: QueryTranslator, candidates: Path
    ) -> Translations:
        ids_path, named_by = beside(candidates, ".ids"), "the list of sentences"
        if self.typed or self.queries:
            ids, sentences = as_sentences(self._texts())
        elif not self.split and ids_path.exists():
            ids, sentences = read_sentences(ids_path, beside(candidates, ".source"))
            named_by = str(ids_path)
        else:
            ids, sentences = self._stored_split(data).by_sentence()
            if not self.split:
                note(f"{ids_path} is absent, so these count as the {_last_split(data)} split's.")
        return translator.translate_file(
            candidates,
            ids,
            sentences,
            format=self.candidates_format,
            plf_probabilities=data.plf_probabilities,
            ids_path=named_by,
        )

    def _texts(self) -> dict[str, str]:
        if self.queries:
            return read_queries(self.queries)
        return {str(number): text for number, text in enumerate(self.typed, 1)}

    def _stored_split(self, data: PreparedData) -> Split:
        return data.split(self.split or _last_split(data))


def _last_split(data: PreparedData) -> str:
    return "test" if "test" in data.sizes else "dev"
