"""Sparse features that pair a source term with a target term."""

import html
import itertools
import re

import numpy as np

from mlcl_plugins.clir.candidates.features import pair_name
from mlcl_plugins.clir.forest.packed import UNALIGNED, Forest, Names, make_forest, starts
from mlcl_plugins.files.errors import excerpt, warn
from mlcl_plugins.text.analyser import Analyser

_MARKUP = re.compile(r"</?s>|<+unk>+|(?<=.)\|.*")  # the last is a Moses word's further factors
# Of one sentence without alignments. Beyond these limits its pairs say nothing.
MAX_COOCCURRENCES = 1_000_000
_MAX_LEARNED_TERMS = 200  # source terms, so that the new features grow linearly


def target_terms(word: str, analyser: Analyser) -> list[str]:
    """The terms in one word of a translator's output."""
    if analyser.pretokenized:
        return [] if word in ("<s>", "</s>") else analyser.terms(word)
    return analyser.terms(html.unescape(_MARKUP.sub("", word)))


def flagged(features: list[str], flags: str) -> frozenset[str]:
    """The features that `Pairing.linked_flags` marks."""
    bits = np.unpackbits(np.frombuffer(bytes.fromhex(flags), np.uint8))
    return frozenset(itertools.compress(features, bits.tolist()))


class Pairing:
    """Adds the features to forests. A word pairs with the source words that it is aligned to, or
    else with all of its sentence's; the values for one target term sum to 1.

    While `learning`, new pairs join `names`. After that they are dropped, having no weight.
    """

    def __init__(self, source: Analyser, target: Analyser, names: Names) -> None:
        self.learning = True
        self.has_shares = False  # whether a word has had pairs other than by a single link
        self._source, self._target, self._names = source, target, names
        self._aligned: dict[int, tuple[list[int], float]] = {}
        self._terms: dict[int, list[str]] = {}
        self._has_warned = False

    def add(self, forest: Forest, sentence: str) -> Forest:
        """Each distinct word and alignment becomes a node, which all edges with that word share."""
        is_word = forest.symbols >= 0
        if not is_word.any():
            return forest
        keys = (forest.sources[is_word].astype(np.int64) << 32) | forest.symbols[is_word]
        distinct, nodes = np.unique(keys, return_inverse=True)
        sources, words, size = distinct >> 32, distinct & 0xFFFFFFFF, len(distinct)
        context = self._context(sentence, size) if sources[0] == UNALIGNED else []
        features = [
            self._aligned.get(key) or self._features(key, context) for key in distinct.tolist()
        ]
        lengths = [len(ids) for ids, _ in features]
        symbols = forest.symbols - size
        symbols[is_word] = ~nodes
        steps = np.arange(size)
        return make_forest(
            np.concatenate([steps, forest.edge_start + size]),
            np.concatenate([steps, forest.symbol_start + size]),
            np.concatenate([words, symbols]),
            np.concatenate([sources, np.full_like(symbols, UNALIGNED)]),
            np.concatenate([starts(lengths)[:-1], forest.feature_start + sum(lengths)]),
            np.concatenate([[k for ids, _ in features for k in ids], forest.feature_ids]),
            np.concatenate([np.repeat([v for _, v in features], lengths), forest.feature_values]),
        )

    def linked_flags(self) -> str:
        """A bit for each feature, in hexadecimal: whether an alignment has linked that pair."""
        flags = np.zeros(len(self._names.features), bool)
        flags[[feature for ids, _ in self._aligned.values() for feature in ids]] = True
        return np.packbits(flags).tobytes().hex()

    def _context(self, sentence: str, num_words: int) -> list[str]:
        """The source terms that each of the forest's unaligned words pairs with."""
        terms = self._source_terms(sentence)
        too_long = self.learning and len(terms) > _MAX_LEARNED_TERMS
        if not too_long and len(terms) * num_words <= MAX_COOCCURRENCES:
            return terms
        if not self._has_warned:
            self._has_warned = True
            warn(
                f"sentences as long as {excerpt(sentence)} ({len(terms):,} terms; {num_words:,} "
                "words in its translations) get word pairs only where they have alignments. "
                "Put line breaks into such queries."
            )
        return []

    def _source_terms(self, text: str) -> list[str]:
        return list(dict.fromkeys(self._source.terms(text)))

    def _features(self, key: int, context: list[str]) -> tuple[list[int], float]:
        source, word = key >> 32, key & 0xFFFFFFFF
        strings, known = self._names.words.strings, self._names.features
        if word not in self._terms:
            self._terms[word] = target_terms(strings[word], self._target)
        terms = self._terms[word]
        if source != UNALIGNED:  # translating a word by nothing is a pair too
            context, terms = self._source_terms(strings[source]), terms or [""]
        pairs = (pair_name(source_term, term) for term in terms for source_term in context)
        found = [known[p] for p in pairs if self.learning or p in known], 1 / max(len(context), 1)
        self.has_shares |= bool(found[0]) and (source == UNALIGNED or len(context) > 1)
        if source != UNALIGNED:
            self._aligned[key] = found
        return found
