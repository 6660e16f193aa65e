"""The embedded translator: word by word, into lattices with dense features."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.candidates.features import pair_name
from mlcl_plugins.clir.forest.compiling import compiled
from mlcl_plugins.clir.forest.packed import (
    UNALIGNED,
    Forest,
    Names,
    Vocabulary,
    empty_forest,
    starts,
)
from mlcl_plugins.clir.forest.store import load_values, map_array, save_array, save_values
from mlcl_plugins.clir.translators.bigrams import BOUNDARY, UNKNOWN, Bigrams, log_probability
from mlcl_plugins.clir.translators.lexicon import Lexicon
from mlcl_plugins.files.writing import read_manifest, whole_folder
from mlcl_plugins.text.analyser import Analyser

# An option has all of these but the last, which belongs to the step between two options.
FEATURES = ("Forward", "Backward", "WordPenalty", "PassThrough", "LanguageModel")

_KIND, _VERSION = "an embedded translator", 2
_COPY_LOG_PROBABILITY = math.log(0.01)


@dataclass(frozen=True)
class Translator:
    source: Analyser
    target: Analyser
    lexicon: Lexicon
    words: Vocabulary  # of the language model
    bigrams: Bigrams
    weights: dict[str, float]
    width: int  # translations of a word that stay in the lattice

    def has_entry(self, term: str) -> bool:
        return term in self.lexicon.entries

    def save(self, path: Path) -> None:
        with whole_folder(path, kind=_KIND, version=_VERSION) as (folder, manifest):
            save_values(folder / "lexicon.json", [vars(self.lexicon), self.words.strings])
            arrays = self.bigrams._asdict()
            for name, values in arrays.items():
                save_array(folder / name, values, values.dtype.str)
            manifest |= {
                "source": self.source.settings(),
                "target": self.target.settings(),
                "weights": self.weights,
                "width": self.width,
                "arrays": {name: [part.dtype.str, len(part)] for name, part in arrays.items()},
            }

    @classmethod
    def load(cls, folder: Path) -> "Translator":
        about = read_manifest(folder, kind=_KIND, version=_VERSION, made_by="mlcl clir lattices")
        lexicon, words = load_values(folder / "lexicon.json")
        return cls(
            Analyser.from_settings(about["source"]),
            Analyser.from_settings(about["target"]),
            Lexicon(**lexicon),
            Vocabulary(words),
            Bigrams._make(map_array(folder / n, *about["arrays"][n]) for n in Bigrams._fields),
            about["weights"],
            about["width"],
        )


class _Column(NamedTuple):
    """The options for one source word."""

    ids: np.ndarray  # (options, 3): the word, the language model's word, and the source
    values: np.ndarray  # (options, features)


class Decoder:
    """Builds lattices. The weights decide which options survive, so new ones redecode."""

    def __init__(self, translator: Translator, names: Names, weights: dict[str, float]) -> None:
        self._translator, self._names, self._weights = translator, names, weights
        self._feature_ids = np.array([names.features[name] for name in FEATURES], np.int32)
        self._dense = np.array([weights.get(name, 0.0) for name in FEATURES])
        self._columns: dict[str, list[_Column]] = {}

    def lattice(self, sentence: str) -> Forest:
        columns = []
        for word in self._translator.source.words(sentence):
            if word not in self._columns:
                self._columns[word] = self._columns_for(word)
            columns += self._columns[word]
        if not columns:
            return empty_forest()
        return _connect(
            starts([len(column.ids) for column in columns]),
            np.concatenate([column.ids for column in columns]),
            np.concatenate([column.values for column in columns]),
            self._feature_ids,
            self._translator.bigrams,
        )

    def untranslated(self, sentence: str) -> list[str]:
        """The words that can only be copied."""
        lexicon, analyser = self._translator.lexicon, self._translator.source
        unknown = (w for w in analyser.words(sentence) if analyser.term(w) not in lexicon.entries)
        return [word for word in unknown if not lexicon.compound_parts(word, analyser)]

    def _columns_for(self, word: str) -> list[_Column]:
        lexicon, analyser = self._translator.lexicon, self._translator.source
        term = analyser.term(word)
        parts = [] if term in lexicon.entries else lexicon.compound_parts(word, analyser)
        return [self._column(word, part, copies=k == 0) for k, part in enumerate(parts or [term])]

    def _column(self, word: str, term: str, *, copies: bool) -> _Column:
        translator = self._translator
        entries = translator.lexicon.entries.get(term, ())
        options = [(target, (forward, backward, 1, 0)) for target, forward, backward, _ in entries]
        options.sort(key=lambda option: -self._promise(word, *option))
        del options[translator.width :]
        if copies and all(word != target for target, _ in options):
            options.append((word, (_COPY_LOG_PROBABILITY, _COPY_LOG_PROBABILITY, 1, 1)))
        if (deletion := translator.lexicon.deletions.get(term)) is not None:
            options.append(("", (deletion, deletion, 0, 0)))
        words, known = self._names.words, translator.words
        return _Column(
            np.array(
                [(words[t], known.get(t, UNKNOWN), words[word]) for t, _ in options], np.int32
            ),
            np.array([values for _, values in options], np.float32),
        )

    def _promise(self, word: str, target: str, values: tuple[float, ...]) -> float:
        """An option's score out of context."""
        translator = self._translator
        unigram = math.log(translator.bigrams.unigram[translator.words.get(target, UNKNOWN)])
        pair = pair_name(translator.source.term(word), translator.target.term(target))
        return float(self._dense @ (*values, unigram)) + self._weights.get(pair, 0.0)


@compiled()
def _connect(
    column_start: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
    feature_ids: np.ndarray,
    bigrams: Bigrams,
) -> Forest:
    """Node 0 starts. Option o has node 2o + 1 before its word, and node 2o + 2 after it.

    The language model scores the edges between two options. It forgets its context at a deletion.
    """
    sizes = np.ones(len(column_start) + 1, np.int64)
    sizes[1:-1] = column_start[1:] - column_start[:-1]
    steps, options = (sizes[1:] * sizes[:-1]).sum(), len(ids)
    edge_start = np.zeros(2 * options + 3, np.int32)
    symbol_start = np.zeros(steps + options + 1, np.int32)
    feature_start = np.zeros_like(symbol_start)
    symbols = np.zeros(steps + 2 * options, np.int32)
    sources = np.full_like(symbols, UNALIGNED)
    features = np.zeros(steps + values.size, np.int32)
    amounts = np.zeros(len(features), np.float32)
    edge = symbol = feature = 0
    for column in range(len(column_start)):
        for option in range(column_start[column], column_start[column] + sizes[column + 1]):
            is_end = option == options
            word = BOUNDARY if is_end else ids[option, 1]
            for before in range(column_start[column] - sizes[column], column_start[column]):
                symbols[symbol], features[feature] = ~(2 * before + 2), feature_ids[-1]
                if is_end or ids[option, 0]:
                    context = BOUNDARY if before < 0 else ids[before, 1]
                    amounts[feature] = log_probability(bigrams, context, word)
                edge, symbol, feature = edge + 1, symbol + 1, feature + 1
                symbol_start[edge], feature_start[edge] = symbol, feature
            edge_start[2 * option + 2] = edge
            if is_end:
                break
            symbols[symbol], symbols[symbol + 1] = ~(2 * option + 1), ids[option, 0]
            sources[symbol + 1] = ids[option, 2]
            for k in range(values.shape[1]):
                if values[option, k] != 0:
                    features[feature], amounts[feature] = feature_ids[k], values[option, k]
                    feature += 1
            edge, symbol = edge + 1, symbol + 2
            symbol_start[edge], feature_start[edge] = symbol, feature
            edge_start[2 * option + 3] = edge
    return Forest(
        edge_start,
        symbol_start,
        symbols,
        sources,
        feature_start,
        features[:feature],
        amounts[:feature],
    )
