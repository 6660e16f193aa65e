"""The languages that queries may be in, each with its way from a query to weighted terms."""

from collections.abc import Sequence

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.serving.detection import Detector, QueryLanguage
from mlcl_plugins.clir.serving.translation import QueryTranslator
from mlcl_plugins.clir.serving.verbatim import Verbatim
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.mixture.decoder import WEIGHTS
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.text.languages import language_code


def untuned_model(mixture: Mixture, index: Index) -> Model:
    """The setting `posterior`: every translation, by its probability."""
    return Model(
        weights=Weights(dict(WEIGHTS)),
        query_analyser=mixture.headwords.analyser,
        document_analyser=index.analyser,
        posterior=True,
        scoring=index.scoring,
    )


class UnknownLanguageError(InputError):
    pass


class Languages:
    """The query languages in their order, and then the documents'. Safe to share in threads."""

    def __init__(
        self,
        given: Sequence[tuple[Model, Mixture | Translator | None]],
        index: Index,
        max_terms: int | None = None,
    ) -> None:
        self.models = {model.query_analyser.language: model for model, _ in given}
        self.translators: dict[str, QueryTranslator] = {}
        self.indexes = {}  # the same one, unless tuning gave a language's fields other weights
        voters = {}
        for code, (model, translator) in zip(self.models, given, strict=True):
            self.indexes[code] = own = index.scored_by(model.scoring)
            self.translators[code] = QueryTranslator(model, translator, own, max_terms)
            voters[code] = QueryLanguage(model, translator, index)
        self.first = next(iter(self.models))
        vocabulary = first.vocabulary if isinstance(first := given[0][1], Mixture) else None
        self._verbatim = Verbatim(index, self.translators[self.first], vocabulary, max_terms)
        self.codes = list(dict.fromkeys([*self.models, index.analyser.language]))
        self._detector = Detector(voters, index)
        # An outside translator's language has no words to vote with, and nor do foreign tokens.
        self._can_tell = all(own for _, own in given) and not index.analyser.pretokenized

    def __getitem__(self, code: str) -> QueryTranslator | Verbatim:
        return self.translators.get(code, self._verbatim)

    def named(self, tag: str) -> str:
        """The code of a language that a user names, such as `de` for de-AT."""
        if (code := language_code(tag)) not in self.codes:
            raise UnknownLanguageError(
                f"{excerpt(tag)} is none of the languages here: {', '.join(self.codes)}. "
                "Give one of them, or none."
            )
        return code

    def detect(self, text: str, *, is_translated: bool = False) -> str:
        """In doubt it is a query language, which searches for the documents' own words too."""
        among = self.codes if self._can_tell and not is_translated else list(self.models)
        if len(among) == 1:
            return among[0]
        best = self._detector.best(text, among)
        for code in best:  # a typo voted for no language, but the word that was meant does
            if (meant := self[code].corrected(text)[0]) != text:
                return self._detector.best(meant, [code, *among[-1:]])[0]
        return best[0]
