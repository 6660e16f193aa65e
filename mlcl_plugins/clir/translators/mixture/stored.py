"""A mixture on disk: a table for each source, and how the sources are blended."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.clir.candidates.weights import Weights
from mlcl_plugins.clir.translators.dictionaries import Entry
from mlcl_plugins.clir.translators.headwords import MAX_PHRASE_WORDS, Headwords
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.clir.translators.mixture.lookup import Lookup, save_lookup
from mlcl_plugins.clir.translators.mixture.neighbours import Neighbours
from mlcl_plugins.clir.translators.mixture.vocabulary import DocumentVocabulary
from mlcl_plugins.files.writing import read_manifest
from mlcl_plugins.text.analyser import Analyser

KIND, VERSION = "a mixture of translation sources", 1

_MAX_TARGET_WORDS = 5  # a longer one is an explanation
_TRIMMED = 0.3  # the weight of "sich setzen" as an entry for "setzen"


@dataclass(frozen=True, kw_only=True)
class Blend:
    """A source weighs as much as its prior here, times its confidence in a word, up to 1."""

    parallel: float = 3.0  # stored times the text's likeness to the documents
    dictionary: float = 1.0
    encoder: float = 0.3
    copy: float = 0.1
    code: float = 3.0  # a copy that has a digit
    name: float = 1.0
    sound: float = 0.1
    cognate: float = 0.5
    nothing: float = 0.05
    # The powers of df(e), p(e|f) and p(f|e), whose product a source's p(e|f) is in proportion to.
    parallel_usage: float = 0.5
    parallel_forward: float = 0.5
    parallel_backward: float = 0.5
    dictionary_usage: float = 0.7
    dictionary_backward: float = 0.0
    encoder_usage: float = 0.7
    half_sure_count: float = 3.0  # occurrences in parallel text that give a confidence of 1/2
    half_sure_usage: float = 2.0  # likewise, documents that have the best translation
    temperature: float = 0.05  # of the softmax over cosines
    cosine_power: float = 4.0  # the encoder's confidence is its best cosine to this power
    other_form: float = 0.3  # the weight of an entry for another inflection or spelling
    further_word: float = 0.3  # what df(e) is multiplied by for each word after the first
    stop: float = 0.1  # df(e) of a stop word, as a share of the documents
    phrase: float = 2.0  # the odds of a phrase against its words, for each unit of weight
    parts: float = 0.2  # the weight of a compound's parts, against that of the whole
    extras: int = 4  # the likeliest translations, each of which may be added to the chosen one
    extra: float = 0.3  # the odds of that, over p(e|f)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Blend":
        return cls(**{key: settings[key] for key in settings.keys() & asdict(cls())})


@dataclass(frozen=True)
class CandidateFormat:
    """How to read the outside translator's output."""

    weights: Weights
    plf_probabilities: bool


@dataclass(frozen=True, kw_only=True)
class Mixture:
    """Opens without reading its tables. A source that was not given is None."""

    headwords: Headwords
    target: Analyser
    blend: Blend
    width: int  # translations of a word that stay in the lattice
    vocabulary: DocumentVocabulary
    parallel: Lookup | None
    dictionary: Lookup | None
    neighbours: Neighbours | None
    outside: CandidateFormat | None

    def has_entry(self, *terms: str) -> bool:
        """Whether a dictionary or parallel text has this word or phrase."""
        key = self.headwords.key_of_terms(terms)
        return any(table.get(key) for table in self._tables)

    def may_have(self, terms: Sequence[str]) -> np.ndarray:
        """(terms,) bool: `has_entry` for many terms at once, with a rare false yes."""
        return np.any([table.may_have(terms) for table in self._tables], axis=0).reshape(-1)

    def forms(self, word: str) -> set[str]:
        """The dictionary's forms of the word. Parallel text has only stems, so any form counts."""
        key = self.headwords.key([word])
        rows = self.dictionary.get(key, ()) if self.dictionary else ()
        return {word} if self.parallel and self.parallel.get(key) else {row[0] for row in rows}

    def some_keys(self, count: int) -> list[str]:
        """A sample from each table."""
        return [key for table in self._tables for key in itertools.islice(table, count)]

    @property
    def _tables(self) -> list[Lookup]:
        return [table for table in (self.dictionary, self.parallel) if table]

    @classmethod
    def load(cls, folder: Path) -> "Mixture":
        about = read_manifest(folder, kind=KIND, version=VERSION, made_by="mlcl clir lattices")
        return cls.described(folder, about)

    @classmethod
    def described(cls, folder: Path, about: dict[str, Any]) -> "Mixture":
        source, outside = Analyser.from_settings(about["source"]), about["outside"]
        return cls(
            headwords=Headwords(source, frozenset(about["function_words"])),
            target=Analyser.from_settings(about["target"]),
            blend=Blend.from_settings(about["blend"]),
            width=about["width"],
            vocabulary=DocumentVocabulary(folder),
            parallel=Lookup(folder / "parallel") if about["parallel"] else None,
            dictionary=Lookup(folder / "dictionary") if about["dictionary"] else None,
            neighbours=Neighbours(folder, about["encoder"]) if about["encoder"] else None,
            outside=outside
            and CandidateFormat(Weights(**outside["weights"]), outside["plf_probabilities"]),
        )


def describe_mixture(
    headwords: Headwords,
    target: Analyser,
    *,
    width: int,
    parallel_likeness: float | None,
    dictionary: bool,
    outside: CandidateFormat | None,
) -> dict[str, Any]:
    """The manifest that `Mixture.load` reads, before any encoder is added."""
    return {
        "source": headwords.analyser.settings(),
        "function_words": sorted(headwords.function_words),
        "target": target.settings(),
        "blend": asdict(Blend(parallel=round(Blend.parallel * (parallel_likeness or 0), 2))),
        "width": width,
        "parallel": parallel_likeness is not None,
        "dictionary": dictionary,
        "encoder": None,
        "outside": outside and asdict(outside),
    }


def save_lexicons(folder: Path, lexicons: Iterable[Lexicon], headwords: Headwords) -> None:
    """For each key, rows of a term, its count, ln p(nothing) and its entries (e, ln p, ln p)."""
    table = defaultdict(list)
    for lexicon in lexicons:
        for term, entries in lexicon.entries.items():
            rows = [entry[:3] for entry in entries]
            row = term, lexicon.frequencies[term], lexicon.deletions[term], rows
            table[headwords.key_of_terms([term])].append(row)
    save_lookup(folder / "parallel", table)


def save_dictionary(folder: Path, entries: Iterable[Entry], headwords: Headwords) -> int:
    """For each key, rows of a form, a target e, its weight and p(form|e). Returns their number."""
    table: dict[str, dict[tuple[str, str], float]] = defaultdict(dict)
    totals: dict[str, float] = defaultdict(float)
    last_source, key, form, share = None, "", "", 1.0
    for source, target, weight in entries:
        if source != last_source:
            last_source, (key, form, share) = source, _headword(source, headwords)
        if key and target.count(" ") < _MAX_TARGET_WORDS:
            rows = table[key]
            rows[form, target] = rows.get((form, target), 0.0) + share * weight
            totals[target] += share * weight
    listed = {
        key: [(f, e, _short(weight), _short(weight / totals[e])) for (f, e), weight in rows.items()]
        for key, rows in table.items()
    }
    save_lookup(folder / "dictionary", listed)
    return sum(map(len, listed.values()))


def _headword(source: str, headwords: Headwords) -> tuple[str, str, float]:
    """Its key, which is empty if no query can match it; its form; and its share of the weight."""
    if source.count(" ") > MAX_PHRASE_WORDS:
        return "", "", 0.0
    written = headwords.analyser.words(source)
    words = headwords.trimmed(written)
    is_scrap = len(words) < len(written) and _is_letter(headwords.form(words))  # as of "il y a"
    if len(words) > MAX_PHRASE_WORDS or is_scrap:
        return "", "", 0.0
    return headwords.key(words), headwords.form(words), _TRIMMED ** (len(written) - len(words))


def _is_letter(form: str) -> bool:
    return len(form) == 1 and form.islower()


def _short(value: float) -> float:
    return float(f"{value:.3g}")
