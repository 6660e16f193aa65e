"""Translations of whole terms and names, which a segmenter cuts into pieces.

頼長 is Yorinaga, and neither 頼 nor 長 says so. Neighbours that belong together become one word,
and the lexicon is learned again.
"""

from collections.abc import Iterator, Set
from dataclasses import replace

import numpy as np

from mlcl_plugins.clir.forest.packed import Vocabulary, starts
from mlcl_plugins.clir.translators.headwords import MAX_PHRASE_WORDS
from mlcl_plugins.clir.translators.lexicon import Lexicon, learn_lexicon
from mlcl_plugins.clir.translators.model_one import Texts
from mlcl_plugins.clir.translators.training import ParallelText

_ROUNDS = (MAX_PHRASE_WORDS - 1).bit_length()  # each may double a phrase's length
_DIAGONAL = 4  # weak, since these languages order their words unlike most others


def phrase_lexicons(text: ParallelText, idle: Set[str]) -> Iterator[Lexicon]:
    """One for each round, with its new phrases alone. These have no blanks or `idle` terms."""
    sample = text.for_tuning | text.held_out  # of a bounded size
    sources, targets = text.sources.select(sample), text.targets.select(sample)
    terms = Vocabulary(text.terms.strings)
    for _ in range(_ROUNDS):
        known = len(terms)
        sources = joined(sources, terms, idle)
        lexicon = learn_lexicon(
            sources, targets, terms.strings, text.words.strings, diagonal=_DIAGONAL
        )
        new = {term: rows for term, rows in lexicon.entries.items() if terms[term] >= known}
        yield replace(lexicon, entries=new)


def joined(texts: Texts, terms: Vocabulary, idle: Set[str]) -> Texts:
    """Join two neighbours where their Dice coefficient beats those on either side.

    `terms` gains the phrases.
    """
    words, size = texts.words.astype(np.int64), len(terms)
    has_content = np.array([bool(term) and term not in idle for term in terms.strings])[words]
    may_join = has_content[:-1] & has_content[1:]
    may_join[texts.start[1:-1] - 1] = False  # the ends of sentences
    pairs = np.where(may_join, words[:-1] * size + words[1:], -1)
    _, kinds, together = np.unique(pairs, return_inverse=True, return_counts=True)
    uses = np.bincount(words)[words]
    dice = np.pad(may_join * 2 * together[kinds] / (uses[:-1] + uses[1:]), 1)
    firsts = np.flatnonzero((dice[1:-1] > dice[:-2]) & (dice[1:-1] >= dice[2:]))

    chosen, kinds = np.unique(pairs[firsts], return_inverse=True)
    phrases = [terms.strings[pair // size] + terms.strings[pair % size] for pair in chosen.tolist()]
    words[firsts] = np.array([terms[phrase] for phrase in phrases], np.int64)[kinds]
    lengths = np.diff(texts.start) - np.diff(firsts.searchsorted(texts.start))
    return Texts(starts(lengths), np.delete(words, firsts + 1).astype(np.int32))
