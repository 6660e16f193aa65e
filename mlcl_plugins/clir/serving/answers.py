"""From a typed query to hits that people can read."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from mlcl_plugins.clir.search.engines import engine_query, filtered, rounded
from mlcl_plugins.clir.search.fields import as_json_value, as_text
from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.clir.serving.finders import Finder, Found, OwnIndex
from mlcl_plugins.clir.serving.languages import Languages
from mlcl_plugins.clir.serving.opensearch import Engine, EngineAddress
from mlcl_plugins.clir.serving.snippets import Highlighter
from mlcl_plugins.clir.serving.texts import Filter
from mlcl_plugins.clir.serving.weighting import Contribution, Translation
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.files.errors import InputError, excerpt, excerpts, warn
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.languages import UNSPACED

Wanted = Mapping[str, Any]  # a filter as users give it: for each field a value, or a list of them

_LEAST_SHARE = 0.001  # of the strongest; smaller ones are searched for, but not listed
_LEAST_ABSENT_COUNT = 0.5  # a less likely translation is not missed


class Term(TypedDict):
    source: str
    word: str
    weight: float


class Reason(TypedDict):
    source: str
    word: str
    score: float


class Hit(TypedDict):
    id: str
    score: float
    title: str
    snippet: str
    title_matches: list[tuple[int, int]]
    snippet_matches: list[tuple[int, int]]
    fields: dict[str, Any]
    explanation: NotRequired[list[Reason]]


class AbsentWord(TypedDict):
    source: str
    word: str


class Correction(TypedDict):
    typed: str
    word: str


class Document(TypedDict):
    id: str
    title: str
    text: str
    fields: dict[str, Any]


class Answer(TypedDict):
    query: str
    lang: str
    hits: list[Hit]
    terms: list[Term]
    corrections: list[Correction]
    untranslated: list[str]
    absent: list[AbsentWord]


class TranslationNeededError(InputError):
    pass


class UnknownDocumentError(InputError):
    pass


class UnknownFieldError(InputError):
    pass


class SearchBox:
    """Safe to share between threads."""

    def __init__(
        self,
        opened: Sequence[tuple[PreparedData, Model]],
        *,
        max_terms: int | None = None,
        engine: EngineAddress | None = None,
    ) -> None:
        """`opened` has the data and the model of each query language. All share one index."""
        self.data, self.engine = opened[0][0], engine
        data, translators = self.data, [(model, own.translator()) for own, model in opened]
        self.languages = Languages(translators, data.index, max_terms)
        self.data_of = {model.query_analyser.language: own for own, model in opened}
        self.field_names = data.field_names if isinstance(data, Bundle) else []
        self._snipper = Highlighter(data.index.analyser)
        self._finder: Finder | None = None
        if engine:
            self.field_names = list(dict.fromkeys([*self.field_names, "url"]))
            self._finder = Engine(engine, self.field_names)
        elif not isinstance(data, Bundle) or data.has_index:
            texts = data.texts() if isinstance(data, Bundle) else None
            self._finder = OwnIndex(data.index, texts, self.languages.indexes.values())

    @property
    def can_search(self) -> bool:
        return self._finder is not None

    @property
    def finder(self) -> Finder:
        if not self._finder:
            raise InputError(
                "this bundle was made with --no-index. Give --engine and --index, or bundle it "
                "again with --documents."
            )
        return self._finder

    def warm_up(self) -> None:
        """Load the compiled loops, the segmenters and the encoder, so that no user waits."""
        index = self.data.index
        for code, translator in self.languages.translators.items():
            if code in UNSPACED:
                self._analyser(code).words("語")
            translator.warm_up()
        self.languages.detect("word")
        if self._finder:
            query = index.query(index.surfaces[0])
            self._finder.documents(Translation(index, query), 1, explain=True)

    def language(self, text: str, translation: str | None = None, lang: str | None = None) -> str:
        """The code of `lang`, or else of the language that the text is in."""
        if lang:
            return self.languages.named(lang)
        if not isinstance(self.data, Bundle):  # which must search as it was evaluated
            return self.languages.first
        return self.languages.detect(_whole(text), is_translated=translation is not None)

    def translate(
        self, text: str, translation: str | None = None, lang: str | None = None
    ) -> Translation:
        code = self.language(text, translation, lang)
        if translation is None and (data := self.data_of.get(code)) and not data.has_translator:
            if isinstance(data, Bundle):
                raise TranslationNeededError(
                    "this bundle was tuned on an outside translator alone, so it needs the "
                    "translation with each query. Give --translation or --candidates, or "
                    "`translation` in Python and in a request."
                )
            warn(
                f"{data.folder} has no embedded translator, so the words are searched as "
                "they are, with any that the model has grown. Give translations with --candidates."
            )
        translator = self.languages[code]
        translated = translator.translate(_whole(text), translation and _whole(translation))
        return replace(translated, lang=code)

    def filter(self, wanted: Wanted | None) -> Filter:
        """With every value as text. A field that is not stored is refused."""
        if wanted and not isinstance(wanted, Mapping):
            raise InputError('a filter is a dictionary. Give one such as {"section": "billing"}.')
        filter = {}
        for name, value in (wanted or {}).items():
            if name not in self.field_names:
                known = (
                    f"These are: {excerpts(self.field_names)}" if self.field_names else "None is"
                )
                raise UnknownFieldError(f"the field {excerpt(name)} is not stored. {known}.")
            stored = json.loads(json.dumps(value, default=as_json_value))  # as `build_search` does
            filter[name] = list(map(as_text, stored if isinstance(stored, list) else [stored]))
        return filter

    def engine_query(
        self, translated: Translation, field: str | None, filter: Wanted | None = None
    ) -> dict[str, Any]:
        """The body of a search request."""
        words, structure, filter = translated.words(), translated.structure(), self.filter(filter)
        if isinstance(self._finder, Engine) and not field:
            return {"query": self._finder.query(words, structure, filter)}
        return {"query": filtered(engine_query(words, field or "text", structure), filter)}

    def answer(
        self,
        text: str,
        translation: str | None = None,
        *,
        lang: str | None = None,
        **options: Any,
    ) -> Answer:
        """`options` are those of `answer_to`."""
        return self.answer_to(self.translate(text, translation, lang), **options)

    def answer_to(
        self,
        translated: Translation,
        *,
        depth: int,
        offset: int = 0,
        explain: bool = False,
        filter: Wanted | None = None,
    ) -> Answer:
        finder, text, filter = self.finder, translated.text, self.filter(filter)
        translator = self.languages[translated.lang]
        words = finder.words(translated)
        shares = list(translated.contributions(words))
        strengths = self._strengths(words)
        hits = []
        for found in finder.documents(
            translated, depth, explain=explain, offset=offset, filter=filter
        ):
            hits.append(self._hit(found, strengths))
            if explain:
                hits[-1]["explanation"] = _reasons(found, shares, dict(words))
        lost = translator.untranslated(text) if translated.is_from_text else []
        meant, corrections = translator.corrected(text) if translated.is_from_text else (text, {})
        return Answer(
            query=text,
            lang=translated.lang,
            hits=hits,
            terms=self._terms(meant, translated.lang, shares),
            corrections=[Correction(typed=typed, word=word) for typed, word in corrections.items()],
            untranslated=lost,
            absent=_absent(translated, dict(words)),
        )

    def document(self, key: str) -> Document:
        if not (found := self.finder.document(key := _whole(key))):
            raise UnknownDocumentError(f"no document has the id {excerpt(key)}.")
        return Document(id=found.id, title=found.title, text=found.text, fields=found.fields)

    def _analyser(self, code: str) -> Analyser:
        return (
            self.data_of[code].query_analyser if code in self.data_of else self.data.index.analyser
        )

    def _strengths(self, words: list[tuple[str, float]]) -> dict[str, float]:
        """Weight times idf, by term."""
        index, strengths = self.data.index, {}
        for word, weight in words:
            term = index.analyser.term(word)
            idf = index.idf[index.terms[term]] if term in index.terms else index.idf.max()
            strengths[term] = weight * float(idf)
        return strengths

    def _hit(self, found: Found, strengths: dict[str, float]) -> Hit:
        title, snippet = (self._snipper.snip(text, strengths) for text in (found.title, found.text))
        return Hit(
            id=found.id,
            score=found.score,
            title=title.text,
            snippet=snippet.text,
            title_matches=title.matches,
            snippet_matches=snippet.matches,
            fields=found.fields,
        )

    def _terms(self, text: str, lang: str, shares: list[Contribution]) -> list[Term]:
        """In the order of the query's words, and for each the heaviest first."""
        written = " ".join(self._analyser(lang).words(text))
        places: dict[str, int] = defaultdict(lambda: len(written))
        for source in {share.source for share in shares}:
            for wanted in (f" {source.lower()} ", source.lower()):  # a word, or else a part of one
                if source and (place := f" {written} ".find(wanted)) >= 0:
                    places.setdefault(source, place)
        bar = _LEAST_SHARE * max((share.weight for share in shares), default=0)
        return [
            Term(source=source, word=word, weight=rounded(weight))
            for source, word, weight in sorted(
                shares, key=lambda share: (places[share.source], share.source, -share.weight)
            )
            if weight >= bar
        ]


def _reasons(found: Found, shares: list[Contribution], weights: dict[str, float]) -> list[Reason]:
    """They sum to the hit's score."""
    reasons = [
        Reason(source=source, word=word, score=found.earned[word] * weight / weights[word])
        for source, word, weight in shares
        if word in found.earned
    ]
    return sorted(reasons, key=lambda reason: -reason["score"])


def _absent(translated: Translation, searched: dict[str, float]) -> list[AbsentWord]:
    """Likely translations, such as pinned ones, that are not searched as no document has them."""
    pairs = dict.fromkeys(
        (link.source, word)
        for link, count in translated.uses
        for word in link.target.unseen
        if count >= _LEAST_ABSENT_COUNT and word not in searched
        if word not in link.source.split()  # no mere copy
    )
    return [AbsentWord(source=source, word=word) for source, word in pairs]


def _whole(text: str) -> str:
    """A command line may hold bytes that are no text."""
    return text.encode(errors="replace").decode()
