"""A glossary's rules, applied to a query's forests after all learning, whoever translated it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.packed import EMPTY_WORD, UNALIGNED, Forest, Names
from mlcl_plugins.clir.translators.compounds import split_compound
from mlcl_plugins.clir.translators.glossary import BAN, Glossary, Rule
from mlcl_plugins.clir.tuning.pairs import target_terms
from mlcl_plugins.text.analyser import Analyser
from mlcl_plugins.text.punctuation import STRAIGHT_QUOTATION

_BARRED = -1e4  # the score of an edge that is taken only if every path is barred

_Bans = dict[str, list[set[str]]]  # the terms of each banned target, under one of them


class GlossaryEffect(NamedTuple):
    """What a glossary makes of one query."""

    forest: Forest  # without the words that are ruled out
    penalties: np.ndarray  # to add to the scores of its edges
    pinned: list[Rule]  # one for each time that a pin or a keep applies


class GlossaryFilter:
    def __init__(self, rules: Sequence[Rule], source: Analyser, target: Analyser) -> None:
        self._glossary = Glossary(rules, source, target)
        self._source, self._target = source, target

    def pinned_words(self, text: str) -> set[str]:
        """Those under a pin or a keep."""
        words = self._source.words(text)
        matches = (match for match in self._glossary.matches(words) if match.rule.kind != BAN)
        return {word for match in matches for word in words[match.begin : match.end]}

    def split_compounds(self, text: str, parts_of: Callable[[str], list[str]]) -> str:
        """The text with each compound in parts, unless a rule names the compound itself."""
        words = self._source.words(text)
        parts = list(map(parts_of, words))
        for match in self._glossary.matches(words) if any(parts) else ():
            parts[match.begin : match.end] = [[]] * (match.end - match.begin)
        if not any(parts):
            return text
        return " ".join(" ".join(own) or word for word, own in zip(words, parts, strict=True))

    def compound_parts(self, word: str, is_known: Callable[[str], bool]) -> list[str]:
        """Parts that a translator knows or a rule names, if a rule names any."""

        def has_rule(part: str) -> bool:
            return bool(self._glossary.rules_for([part]))

        if self._source.pretokenized or not word.isalpha():
            return []
        parts = split_compound(word, lambda part: has_rule(part) or is_known(part))
        return parts if len(parts) > 1 and any(map(has_rule, parts)) else []

    def apply(self, text: str, forest: Forest, names: Names) -> GlossaryEffect:
        """No rule applies to quoted text."""
        words = self._source.words(STRAIGHT_QUOTATION.sub(" ", text))
        quoted = set(self._source.words(text)).difference(words)
        spelt = {
            source: self._source.words(names.words.strings[source])
            for source in np.unique(forest.sources).tolist()
            if source != UNALIGNED and names.words.strings[source] not in quoted
        }
        pinned, settled, bans = self._find(words, list(spelt.values()))
        if not (pinned or bans):
            return GlossaryEffect(forest, np.zeros(forest.num_edges), [])
        # A phrase that is settled only in part is barred, so that its other words are translated.
        overlaps = {source: [word in settled for word in own] for source, own in spelt.items()}
        dropped = [source for source, hits in overlaps.items() if any(hits)]
        barred = [source for source in dropped if not all(overlaps[source])]
        banned = [
            ([UNALIGNED, *(s for s, own in spelt.items() if covered.intersection(own))], own_bans)
            for covered, own_bans in bans
        ]
        return GlossaryEffect(*self._edit(forest, names, dropped, barred, banned), pinned)

    def _find(
        self, words: list[str], sources: list[list[str]]
    ) -> tuple[list[Rule], set[str], list[tuple[set[str], _Bans]]]:
        """The pins and keeps; the words that they settle; and the bans on each set of words.

        A translator's source that is no word of the query is a compound's part, and counts too.
        """
        parts = sorted({word for own in sources for word in own} - set(words))
        found = [(words[m.begin : m.end], m.rule) for m in self._glossary.matches(words)]
        uses = Counter(word for own, rule in found if rule.kind != BAN for word in own)
        settled = {word for word, count in uses.items() if count == words.count(word)}
        for part in parts:
            if all(word in settled for word in words if part in word) and any(
                part in word for word in settled
            ):
                settled.add(part)
                continue
            for rule in self._glossary.rules_for([part]):
                found.append(([part], rule))
                settled.update([part] if rule.kind != BAN else [])
        by_source: dict[tuple[str, ...], _Bans] = defaultdict(lambda: defaultdict(list))
        for own, rule in found:
            if rule.kind == BAN and (terms := set(self._target.terms(rule.target))):
                by_source[tuple(own)][min(terms)].append(terms)
        bans = [
            ({*own, *(part for part in parts if any(part in word for word in own))}, own_bans)
            for own, own_bans in by_source.items()
        ]
        return [rule for _, rule in found if rule.kind != BAN], settled, bans

    def _edit(
        self,
        forest: Forest,
        names: Names,
        dropped: list[int],
        barred: list[int],
        banned: list[tuple[list[int], _Bans]],
    ) -> tuple[Forest, np.ndarray]:
        words, sources = _emitted(forest)
        edges = np.repeat(np.arange(forest.num_edges), np.diff(forest.symbol_start))
        symbols, penalties = forest.symbols.copy(), np.zeros(forest.num_edges)
        symbols[np.isin(sources, dropped)] = EMPTY_WORD
        penalties[edges[np.isin(sources, barred)]] = _BARRED
        for own_sources, bans in banned:
            places = np.flatnonzero(np.isin(sources, own_sources) & (words > EMPTY_WORD))
            terms_of = {
                word: set(target_terms(names.words.strings[word], self._target))
                for word in np.unique(words[places]).tolist()
            }
            by_edge: dict[int, dict[int, set[str]]] = defaultdict(dict)
            for place in places.tolist():
                by_edge[edges[place]][place] = terms_of[words[place]]
            for edge, emitted in by_edge.items():
                present = set().union(*emitted.values())
                broken = [ban for term in present for ban in bans.get(term, ()) if ban <= present]
                if hit := set().union(*broken):
                    symbols[[place for place in emitted if emitted[place] & hit]] = EMPTY_WORD
                    penalties[edge] = _BARRED
        return forest._replace(symbols=symbols), penalties


def _emitted(forest: Forest) -> tuple[np.ndarray, np.ndarray]:
    """The symbols and their sources, with a child that is only a word replaced by that word."""
    bounds = forest.symbol_start[forest.edge_start]
    is_single = (np.diff(forest.edge_start) == 1) & (np.diff(bounds) == 1)
    places = np.arange(len(forest.symbols))
    children = np.flatnonzero(forest.symbols < 0)
    children = children[is_single[~forest.symbols[children]]]
    places[children] = bounds[~forest.symbols[children]]
    return forest.symbols[places], forest.sources[places]
