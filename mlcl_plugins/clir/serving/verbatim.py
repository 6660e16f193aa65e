"""A query in the documents' own language, which is searched as it is."""

from collections.abc import Sequence
from dataclasses import replace

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.links import Link, Target
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.serving.weighting import TermWeighter, Translation
from mlcl_plugins.clir.tuning.model import Model


class Verbatim:
    """Stands in for a `QueryTranslator`. Safe to share between threads."""

    def __init__(self, index: Index, speller: QueryTranslator, max_terms: int | None) -> None:
        """`speller` finds the typos, since a translator corrects into the documents' words too."""
        model = Model(
            weights=Weights({}),
            query_analyser=index.analyser,
            document_analyser=index.analyser,
            scoring=index.scoring,
        )
        self._index, self._speller = index, speller
        self._weighter = TermWeighter(model, index, max_terms)

    def translate(self, text: str, translation: str | None = None) -> Translation:
        meant, corrections = self.corrected(text) if translation is None else (translation, {})
        words = [*self._content_words(meant), *corrections]  # an engine may have the typed word
        uses = [(Link(word, Target.of(word, self._index)), 1.0) for word in words]
        return replace(self._weighter.weigh(text, uses, ()), is_from_text=translation is None)

    def corrected(self, text: str) -> tuple[str, dict[str, str]]:
        """The text without its typos, and what each became."""
        words = self._index.analyser.words(text)
        if not self._lacking(words):
            return text, {}
        found = self._speller.corrected(text)[1]
        kept = {typed: word for typed, word in found.items() if not self._lacking([word])}
        return " ".join(kept.get(word, word) for word in words) if kept else text, kept

    def untranslated(self, text: str) -> list[str]:
        """The words that no document has."""
        return self._lacking(self._index.analyser.words(self.corrected(text)[0]))

    def encodes_over(self, limit: int, text: str) -> bool:
        return False

    def _content_words(self, text: str) -> list[str]:
        """With second spellings, so that Wi-Fi finds WiFi."""
        analyser = self._index.analyser
        return list(filter(analyser.term, analyser.document_words(text)))

    def _lacking(self, words: Sequence[str]) -> list[str]:
        terms = {word: self._index.analyser.term(word) for word in words}
        return [word for word, term in terms.items() if term and term not in self._index.terms]
