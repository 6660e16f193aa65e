"""Which of a bundle's languages a query is in.

Two words are too few for a general detector. But each language's sources list its words, and the
index lists the documents'. So every word votes, and the language with the most votes wins.
"""

import functools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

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
_TIE = 1e-6

_NUMBER = regex.compile(r"[0-9]+(?:[.,][0-9]+)+")  # languages read 2.000 differently
_RUN = regex.compile(
    rf"{_NUMBER.pattern}|{UNSPACED_LETTER}+|(?:(?!{UNSPACED_LETTER})[\p{{L}}\p{{M}}\p{{N}}])+"
)
_UNSPACED = regex.compile(UNSPACED_LETTER)
_MAX_RUNS, _MAX_RUN_CHARACTERS, _CACHED_RUNS = 30, 80, 10_000


class Vote(NamedTuple):
    """What is quick to know. `QueryLanguage.gain` is slow, and is needed only in a close call."""

    sure: float
    possible_gain: float = 0.0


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

    def vote(self, run: str) -> Vote:
        if _NUMBER.match(run):
            read = " ".join(self._analyser.words(run))
            return Vote(_LISTED * _is_in_documents(read, self._index))
        if not letter_pattern(self._analyser.language).search(run):
            return Vote(_COPIED * _is_in_documents(run, self._index, self._foreign_stop_words))
        words = self._analyser.words(run) or [run]
        votes = list(map(self._word_vote, words))
        # A glossary's rule is a user's wish, and outvotes the documents.
        ruled = sum(self._analyser.term(word) in self._ruled for word in words)
        sure = sum(vote.sure for vote in votes) + _LISTED * ruled
        return Vote(sure / len(words), sum(vote.possible_gain for vote in votes) / len(words))

    def gain(self, run: str) -> float:
        """What other senses and compounds add to the run's sure vote."""
        words, total = self._analyser.words(run) or [run], 0.0
        for word in words:
            if possible := self._word_vote(word).possible_gain:
                is_theirs = _is_in_documents(word, self._index)
                total += possible * (self._other_sense if is_theirs else self._is_derived)(word)
        return total / len(words)

    def _word_vote(self, word: str) -> Vote:
        if word in self._function_words:
            return Vote(_LISTED)
        listed = self._listing(word)
        if word in self._foreign_stop_words:
            return Vote(_UNKNOWN * listed)
        if _is_in_documents(word, self._index):
            return Vote(_COPIED, listed * _OTHER_SENSE)
        return Vote(listed) if listed else Vote(_UNKNOWN, _DERIVED - _UNKNOWN)

    def _is_derived(self, word: str) -> float:
        return (
            bool(split_compound(word, self._has_entry)) or self._analyser.term(word) in self._grown
        )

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
        self._gain = functools.lru_cache(_CACHED_RUNS)(lambda code, run: languages[code].gain(run))

    def best(self, text: str, among: Sequence[str]) -> list[str]:
        """Those of the languages that have the most votes, in their order."""
        # With each run's size in words, roughly.
        runs = [(run, len(run) / 2 if _UNSPACED.match(run) else 1) for run in _runs(text)]
        votes = {
            code: [(run, size, self._votes(run)[code]) for run, size in runs] for code in among
        }
        totals = {code: sum(size * vote.sure for _, size, vote in votes[code]) for code in votes}
        bar = max(totals.values()) - _TIE
        close = [
            code
            for code in votes
            if totals[code] + sum(size * vote.possible_gain for _, size, vote in votes[code]) > bar
        ]
        for code in close if len(close) > 1 else ():
            open_runs = ((run, size) for run, size, vote in votes[code] if vote.possible_gain)
            totals[code] += sum(size * self._gain(code, run) for run, size in open_runs)
        most = max(totals.values())
        return [code for code in close if totals[code] > most - _TIE]

    def _votes_of_run(self, run: str) -> dict[str, Vote]:
        votes = {code: language.vote(run) for code, language in self._languages.items()}
        own = _LISTED * _is_in_documents(run, self._index)
        if not own and max(vote.sure for vote in votes.values()) >= _LISTED:
            own = _LOST
        return {self._index.analyser.language: Vote(own)} | votes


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
