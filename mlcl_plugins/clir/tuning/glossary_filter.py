"""A glossary's rules, applied to a query's forests after all learning, whoever translated it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlcl_plugins.clir.forest.packed import EMPTY_WORD, UNALIGNED, Forest, Names
from mlcl_plugins.clir.translators.glossary import BAN, Glossary, Rule
from mlcl_plugins.clir.tuning.pairs import target_terms
from mlcl_plugins.text.analyser import Analyser

_BARRED = -1e4  # the score of an edge that is taken only if every path is barred


class GlossaryEffect(NamedTuple):
    """What a glossary makes of one query."""

    forests: list[Forest]  # without the words that are ruled out
    penalties: np.ndarray  # to add to the scores of their edges
    pinned: list[Rule]  # one for each time that a pin or a keep applies


class GlossaryFilter:
    def __init__(self, rules: Sequence[Rule], source: Analyser, target: Analyser) -> None:
        self._glossary = Glossary(rules, source, target)
        self._source, self._target = source, target

    def ruled_words(self, text: str) -> set[str]:
        """Those under a pin or a keep."""
        words = self._source.words(text)
        matches = (match for match in self._glossary.matches(words) if match.rule.kind != BAN)
        return {word for match in matches for word in words[match.begin : match.end]}

    def apply(self, text: str, forests: Sequence[Forest], names: Names) -> GlossaryEffect:
        words = self._source.words(text)
        sources = np.unique(np.concatenate([forest.sources for forest in forests])).tolist()
        spelt = {
            source: self._source.words(names.words.strings[source])
            for source in sources
            if source != UNALIGNED
        }
        pinned, settled, bans = self._find(words, list(spelt.values()))
        if not (pinned or bans):
            return GlossaryEffect(list(forests), np.zeros(sum(f.num_edges for f in forests)), [])
        # A phrase that is settled only in part is barred, so that its other words are translated.
        overlaps = {source: [word in settled for word in own] for source, own in spelt.items()}
        dropped = [source for source, hits in overlaps.items() if any(hits)]
        barred = [source for source in dropped if not all(overlaps[source])]
        banned = [
            ([UNALIGNED, *(s for s, own in spelt.items() if covered.intersection(own))], terms)
            for covered, terms in bans
        ]
        edited = [self._edit(forest, names, dropped, barred, banned) for forest in forests]
        return GlossaryEffect(
            [f for f, _ in edited], np.concatenate([p for _, p in edited]), pinned
        )

    def _find(
        self, words: list[str], sources: list[list[str]]
    ) -> tuple[list[Rule], set[str], list[tuple[set[str], set[str]]]]:
        """The pins and keeps; the words that they settle; and each ban's words and terms.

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
        bans = [
            ({*own, *(part for part in parts if any(part in word for word in own))}, terms)
            for own, rule in found
            if rule.kind == BAN and (terms := set(self._target.terms(rule.target)))
        ]
        return [rule for _, rule in found if rule.kind != BAN], settled, bans

    def _edit(
        self,
        forest: Forest,
        names: Names,
        dropped: list[int],
        barred: list[int],
        banned: list[tuple[list[int], set[str]]],
    ) -> tuple[Forest, np.ndarray]:
        words, sources = _emitted(forest)
        edges = np.repeat(np.arange(forest.num_edges), np.diff(forest.symbol_start))
        symbols, penalties = forest.symbols.copy(), np.zeros(forest.num_edges)
        symbols[np.isin(sources, dropped)] = EMPTY_WORD
        penalties[edges[np.isin(sources, barred)]] = _BARRED
        for own_sources, terms in banned:
            by_edge: dict[int, dict[int, set[str]]] = defaultdict(dict)
            places = np.flatnonzero(np.isin(sources, own_sources) & (words > EMPTY_WORD))
            for word in np.unique(words[places]).tolist():
                if hit := terms.intersection(target_terms(names.words.strings[word], self._target)):
                    for place in places[words[places] == word].tolist():
                        by_edge[edges[place]][place] = hit
            for edge, hits in by_edge.items():
                if set().union(*hits.values()) == terms:
                    symbols[list(hits)], penalties[edge] = EMPTY_WORD, _BARRED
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
