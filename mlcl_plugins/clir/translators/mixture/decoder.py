"""A mixture's lattices. Untuned, only `Mixture` has a weight; tuning moves the others from 0."""

import functools
import math
import threading
from collections.abc import Mapping

import numpy as np

from mlcl_plugins.clir.forest.packed import (
    EMPTY_WORD,
    UNALIGNED,
    Forest,
    ForestBuilder,
    Names,
    chain,
    concatenate,
    empty_forest,
)
from mlcl_plugins.clir.translators.mixture.choices import SOURCES, Choice, Option
from mlcl_plugins.clir.translators.mixture.outside import word_choices
from mlcl_plugins.clir.translators.mixture.spans import Reading, SpanFinder
from mlcl_plugins.clir.translators.mixture.stored import Mixture

WEIGHTS = {
    "Mixture": 1.0,  # ln p(e|f), and the log odds of a phrase or a split
    **dict.fromkeys(SOURCES, 0.0),  # the source's share of p(e|f)
    "Usage": 0.0,  # ln(1 + df) / ln(1 + N)
    "WordPenalty": 0.0,  # words in the translation
    "Drop": 0.0,  # 1 where a word is left untranslated
    "Phrase": 0.0,  # 1 for a phrase
    "Part": 0.0,  # parts of a compound
    # The same, for translations that are added to the chosen one.
    **{f"Extra{name}": 0.0 for name in ("Mixture", *SOURCES, "Usage", "WordPenalty")},
}

_CACHED_FORESTS = 30_000


class MixtureDecoder:
    """Safe to share between threads, if nothing else adds to `names`."""

    def __init__(self, mixture: Mixture, names: Names) -> None:
        self.mixture, self.span_finder = mixture, SpanFinder(mixture)
        self._names, self._naming = names, threading.Lock()
        self._features = {name: names.features[name] for name in WEIGHTS}
        self._forest = functools.lru_cache(_CACHED_FORESTS)(self._forest_of_span)

    def untranslated(self, sentence: str) -> list[str]:
        return self.span_finder.untranslated(sentence)

    def lattice(self, sentence: str) -> Forest:
        """The spans' forests, and above them a node for each place between words."""
        spans = self.span_finder.spans(sentence)
        if not spans:
            return empty_forest()
        keys = [(span.words, span.reading) for span in spans]
        places = {key: n for n, key in enumerate(dict.fromkeys(keys))}
        ends = np.array([span.end for span in spans])
        size = len(spans)
        symbols = np.zeros(2 * size, np.int32)
        symbols[0::2] = [~span.begin for span in spans]
        top = Forest(
            np.searchsorted(ends, np.arange(ends[-1] + 2)).astype(np.int32),
            np.arange(0, 2 * size + 1, 2, dtype=np.int32),
            symbols,
            np.full(2 * size, UNALIGNED, np.int32),
            np.zeros(size + 1, np.int32),
            np.zeros(0, np.int32),
            np.zeros(0, np.float32),
        )
        whole, goals = concatenate([*(self._forest(*key) for key in places), top])
        whole.symbols[1 - 2 * size :: 2] = ~goals[[places[key] for key in keys]]
        return whole

    def with_outside(self, sentence: str, counts: Mapping[str, float]) -> Forest:
        """The lattice, and beside it the words that an outside translator is expected to use."""
        with self._naming:
            offered = word_choices(counts, self._names)
        return chain([self.lattice(sentence), offered])

    def _forest_of_span(self, words: tuple[str, ...], reading: Reading) -> Forest:
        builder, cuts = ForestBuilder(" ".join(words)), self.span_finder.cuts(words, reading)
        with self._naming:
            children = [
                [node for choice in cut.choices for node in self._add_choice(builder, choice)]
                for cut in cuts
            ]
        for cut, nodes in zip(cuts, children, strict=True):
            parts = sum(choice.source != " ".join(words) for choice in cut.choices)
            features = {"Mixture": cut.log_odds, "Phrase": len(words) > 1, "Part": parts}
            builder.add_edge(nodes, self._numbered(features))
        builder.close_node()
        return builder.finish()

    def _add_choice(self, builder: ForestBuilder, choice: Choice) -> list[int]:
        """A node that takes one option, and one for each likely option that may be added to it."""
        blend = self.mixture.blend
        for option in choice.options:
            self._add_option(builder, choice, option.words, self._describe(option))
        nodes = [builder.close_node()]
        translations = [option for option in choice.options if option.documents]
        for option in translations[: blend.extras]:
            own = self._describe(option).items()
            features = {f"Extra{name}": value for name, value in own if value}
            features["Mixture"] = math.log(blend.extra * option.probability)
            self._add_option(builder, choice, option.words, features)
            builder.add_edge([], {})
            nodes.append(builder.close_node())
        return nodes

    def _describe(self, option: Option) -> dict[str, float]:
        return {
            "Mixture": math.log(option.probability),
            **option.shares,
            "Usage": math.log1p(option.documents) / math.log1p(self.mixture.vocabulary.size),
            "WordPenalty": len(option.words),
            "Drop": not option.words,
        }

    def _add_option(
        self,
        builder: ForestBuilder,
        choice: Choice,
        words: tuple[str, ...],
        features: dict[str, float],
    ) -> None:
        known = self._names.words
        symbols = [known[word] for word in words] or [EMPTY_WORD]
        builder.add_edge(symbols, self._numbered(features), [known[choice.source]] * len(symbols))

    def _numbered(self, features: dict[str, float]) -> dict[int, float]:
        return {self._features[name]: value for name, value in features.items() if value}
