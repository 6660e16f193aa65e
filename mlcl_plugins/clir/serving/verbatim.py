"""A query in the documents' own language, which is searched as it is."""

from collections.abc import Sequence
from dataclasses import replace

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.links import Link, Target
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.serving.weighting import TermWeighter, Translation
from mlcl_plugins.clir.translators.mixture.vocabulary import DocumentVocabulary
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.text.punctuation import QUOTATION

_MAX_TYPED_CHARACTERS = 200  # a longer text was pasted, and has no typos


class Verbatim:
    """Stands in for a `QueryTranslator`. Safe to share between threads."""

    def __init__(
        self,
        index: Index,
        speller: QueryTranslator,
        vocabulary: DocumentVocabulary | None,
        max_terms: int | None,
    ) -> None:
        """A query language's `speller` and `vocabulary` find typos of the documents' words too."""
        model = Model(
            weights=Weights({}),
            query_analyser=index.analyser,
            document_analyser=index.analyser,
            scoring=index.scoring,
        )
        self._index, self._speller, self._vocabulary = index, speller, vocabulary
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
        found = self._spelt_alike(text) | self._speller.corrected(text)[1]
        kept = {typed: word for typed, word in found.items() if not self._lacking([word])}
        return " ".join(kept.get(word, word) for word in words) if kept else text, kept

    def untranslated(self, text: str) -> list[str]:
        """The words that no document has."""
        return self._lacking(self._index.analyser.words(self.corrected(text)[0]))

    def encodes_over(self, limit: int, text: str) -> bool:
        return False

    def _spelt_alike(self, text: str) -> dict[str, str]:
        """The speller leaves these words alone, since a translator takes them for cognates."""
        if not self._vocabulary or len(text) > _MAX_TYPED_CHARACTERS:
            return {}
        analyser, found = self._index.analyser, {}
        for word in filter(str.isalpha, self._lacking(analyser.words(QUOTATION.sub(" ", text)))):
            if alike := self._vocabulary.cognates(word, analyser.term(word), analyser.term):
                found[word] = max(alike, key=alike.__getitem__)
        return found

    def _content_words(self, text: str) -> list[str]:
        """With second spellings, so that Wi-Fi finds WiFi."""
        analyser = self._index.analyser
        return list(filter(analyser.term, analyser.document_words(text)))

    def _lacking(self, words: Sequence[str]) -> list[str]:
        terms = {word: self._index.analyser.term(word) for word in words}
        return [word for word, term in terms.items() if term and term not in self._index.terms]
