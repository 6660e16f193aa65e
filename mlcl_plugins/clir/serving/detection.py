"""Which of a bundle's languages a query is in.

Two words are too few for a general detector. But each language's sources list its words, and the
index lists the documents'. So every word votes, and the language with the most votes wins.
"""

import functools
import statistics
from collections.abc import Container, Iterable, Mapping, Sequence

import regex

from mlcl_plugins.clir.search.index import Index
from mlcl_plugins.clir.translators.compounds import split_compound
from mlcl_plugins.clir.translators.embedded import Translator
from mlcl_plugins.clir.translators.mixture.choices import Interpolator
from mlcl_plugins.clir.translators.mixture.stored import Mixture
from mlcl_plugins.clir.tuning.model import Model
from mlcl_plugins.text.analyser import stop_list
from mlcl_plugins.text.function_words import function_words
from mlcl_plugins.text.languages import letter_pattern
from mlcl_plugins.text.punctuation import STRAIGHT_QUOTATION
from mlcl_plugins.text.segmenters import UNSPACED_LETTER

# A word's vote for a query language, if it is
_LISTED = 1.0  # in a source as it is written, or a function word;
_DERIVED = 0.8  # another form of such a word, a compound of some, or learned in tuning;
_COPIED = 0.7  # in the documents, as names and borrowed terms are;
_UNKNOWN = 0.4  # anything else in the language's script, since no source has every word.
# For the documents' language, a word of theirs counts 1 and any other nothing. A word that is both
# theirs and listed, such as Gift, gets up to this much more than a copy, if it has another sense.
_OTHER_SENSE = 0.5
# A listed word that they lack counts against their language, since only a translation finds it.
_LOST = -3.0

_NUMBER = regex.compile(r"[0-9]+(?:[.,][0-9]+)+")  # languages read 2.000 differently
_RUN = regex.compile(
    rf"{_NUMBER.pattern}|{UNSPACED_LETTER}+|(?:(?!{UNSPACED_LETTER})[\p{{L}}\p{{M}}\p{{N}}])+"
)
_UNSPACED = regex.compile(UNSPACED_LETTER)
_MAX_RUNS, _MAX_RUN_CHARACTERS, _CACHED_RUNS = 30, 80, 10_000


class QueryLanguage:
    """Votes by what a translator and a model know. Safe to share between threads."""

    def __init__(self, model: Model, translator: Mixture | Translator | None, index: Index) -> None:
        self._analyser, self._translator, self._index = model.query_analyser, translator, index
        self._function_words = function_words(self._analyser)
        self._interpolator = Interpolator(translator) if isinstance(translator, Mixture) else None
        sources = (self._analyser.terms(rule.source) for rule in model.glossary)
        self._ruled = {term for terms in sources for term in terms}
        self._model = model
        self._foreign_stop_words = stop_list(index.analyser.language) - self._function_words

    def vote(self, run: str) -> float:
        if _NUMBER.match(run):
            return _LISTED * _is_in_documents(" ".join(self._analyser.words(run)), self._index)
        if not letter_pattern(self._analyser.language).search(run):
            return _COPIED * _is_in_documents(run, self._index, self._foreign_stop_words)
        return statistics.fmean(map(self._word_vote, self._analyser.words(run) or [run]))

    def _word_vote(self, word: str) -> float:
        # A glossary's rule is a user's wish, and outvotes the documents.
        return self._source_vote(word) + _LISTED * (self._analyser.term(word) in self._ruled)

    def _source_vote(self, word: str) -> float:
        if word in self._function_words:
            return _LISTED
        listed = self._listing(word)
        if word in self._foreign_stop_words:
            return _UNKNOWN * listed
        if _is_in_documents(word, self._index):
            return _COPIED + (listed and listed * _OTHER_SENSE * self._other_sense(word))
        if listed:
            return listed
        is_derived = (
            split_compound(word, self._has_entry) or self._analyser.term(word) in self._grown
        )
        return _DERIVED if is_derived else _UNKNOWN

    @functools.cached_property
    def _grown(self) -> Container[str]:
        """The terms whose translations tuning learned."""
        return set(lexicon.entries) if (lexicon := self._model.grown_lexicon()) else ()

    def _has_entry(self, word: str) -> bool:
        return bool(self._translator and self._translator.has_entry(self._analyser.term(word)))

    def _listing(self, word: str) -> float:
        if not isinstance(self._translator, Mixture):
            return _LISTED * self._has_entry(word)
        forms = self._translator.forms(word)
        return _LISTED if word in forms else _DERIVED * bool(forms)

    def _other_sense(self, word: str) -> float:
        """The probability that it translates into another word of the documents."""
        if not self._interpolator:
            return 1.0
        term = self._index.analyser.term
        options = self._interpolator.choice((word,)).options
        found = [option for option in options if option.words and option.documents]
        others = [option for option in found if term(word) not in map(term, option.words)]
        total = sum(option.probability for option in found)
        return sum(option.probability for option in others) / (total or 1)


class Detector:
    """Safe to share between threads."""

    def __init__(self, languages: Mapping[str, QueryLanguage], index: Index) -> None:
        self._languages, self._index = languages, index
        self._votes = functools.lru_cache(_CACHED_RUNS)(self._votes_of_run)

    def best(self, text: str, among: Sequence[str]) -> list[str]:
        """Those of the languages that have the most votes, in their order."""
        totals = dict.fromkeys(among, 0.0)
        for run in _runs(text):
            size = len(run) / 2 if _UNSPACED.match(run) else 1  # in words, roughly
            votes = self._votes(run)
            for code in among:
                totals[code] += size * votes[code]
        most = max(totals.values())
        return [code for code in among if totals[code] > most - 1e-6]

    def _votes_of_run(self, run: str) -> dict[str, float]:
        votes = {code: language.vote(run) for code, language in self._languages.items()}
        own = _LISTED * _is_in_documents(run, self._index)
        if not own and max(votes.values()) >= _LISTED:
            own = _LOST
        return {self._index.analyser.language: own} | votes


def _runs(text: str) -> Iterable[str]:
    """A quotation may be in another language than its query, and a code is in none."""
    runs = _RUN.findall(STRAIGHT_QUOTATION.sub(" ", text)) or _RUN.findall(text)
    words = [run for run in runs if len(run) > 1 or not run.isascii()]
    words = [run for run in words if _NUMBER.match(run) or not any(map(str.isdigit, run))]
    return (run[:_MAX_RUN_CHARACTERS] for run in words[:_MAX_RUNS])


def _is_in_documents(text: str, index: Index, unless: Container[str] = ()) -> bool:
    """They are taken to have their stop words."""
    terms = index.analyser.terms(text)
    return text.lower() not in unless and all(term in index.terms for term in terms)
