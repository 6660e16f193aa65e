"""A user's rules for terms: always this translation, never that one, or none at all."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlcl_plugins.clir.translators.dictionaries import TERM_ALIASES
from mlcl_plugins.clir.translators.headwords import Headwords
from mlcl_plugins.files.errors import InputError, excerpt
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.tables import Table
from mlcl_plugins.text.analyser import Analyser

PIN, BAN, KEEP = "pin", "ban", "keep"
MAX_SOURCE_WORDS = 30

_ALIASES = TERM_ALIASES | dict.fromkeys(("action", "kind"), "rule")


class Rule(NamedTuple):
    source: str
    target: str  # of a kept term, the source
    kind: str
    place: str  # the file and the line


class Match(NamedTuple):
    begin: int
    end: int
    rule: Rule


def read_glossary(path: PathLike) -> list[Rule]:
    rules = []
    for row in Table(path, ("source", "target", "rule"), required=2, aliases=_ALIASES):
        place, source, target = f"{path}:{row.line}", row.cells["source"], row.cells["target"]
        kind = (row.cells.get("rule") or PIN).casefold()
        if kind not in (PIN, BAN, KEEP):
            raise InputError(f"{place}: {excerpt(kind)} is no rule. Write pin, ban or keep.")
        if not source:
            raise InputError(f"{place}: the source is empty. Fill it in, or remove the row.")
        if kind != KEEP and not target:
            raise InputError(
                f"{place}: the target is empty, so there is nothing to {kind}. Fill it in, or "
                "write the rule keep to leave the term untranslated."
            )
        if kind == KEEP and target.casefold() not in ("", source.casefold()):
            raise InputError(
                f"{place}: {excerpt(source)} is to be kept, yet has the target {excerpt(target)}. "
                "Empty the target, or write the rule pin."
            )
        rules.append(Rule(source, source if kind == KEEP else target, kind, place))
    return rules


class Glossary:
    """Finds rules in a query, whatever the inflection, case or katakana spelling."""

    def __init__(self, rules: Sequence[Rule], source: Analyser, target: Analyser) -> None:
        self._headwords, self._target = Headwords(source), target
        self._rules: dict[str, dict[str, list[Rule]]] = defaultdict(lambda: defaultdict(list))
        self._longest = 0
        for rule in rules:
            words = source.words(rule.source)
            if not 0 < len(words) <= MAX_SOURCE_WORDS:
                raise InputError(
                    f"{rule.place}: the source {excerpt(rule.source)} has {len(words)} words. "
                    f"Give a term of 1 to {MAX_SOURCE_WORDS}."
                )
            self._rules[self._headwords.key(words)][self._headwords.form(words)].append(rule)
            # In running text, a segmenter may cut a term into more words than it does alone.
            self._longest = max(self._longest, len(words) + 2 * self._headwords.is_unspaced)
        for by_form in self._rules.values():
            for own in by_form.values():
                self._refuse_contradictions(own)

    def matches(self, words: Sequence[str]) -> Iterator[Match]:
        """Every ban, and those pins and keeps that overlap no longer one."""
        taken: set[int] = set()
        for size in range(min(self._longest, len(words)), 0, -1):
            for begin in range(len(words) - size + 1):
                places = range(begin, begin + size)
                for rule in self.rules_for(words[begin : begin + size]):
                    if rule.kind == BAN or taken.isdisjoint(places):
                        taken.update(() if rule.kind == BAN else places)
                        yield Match(begin, begin + size, rule)

    def rules_for(self, words: Sequence[str]) -> list[Rule]:
        """Those of this very form, or else of the first form with the same stems."""
        if not (by_form := self._rules.get(self._headwords.key(words))):
            return []
        return by_form.get(self._headwords.form(words)) or next(iter(by_form.values()))

    def _refuse_contradictions(self, rules: list[Rule]) -> None:
        """Of one source. Bans agree with each other, so each rule meets only the first pin."""
        pin = next((rule for rule in rules if rule.kind != BAN), None)
        if not pin or len(rules) == 1:
            return
        pinned = set(self._target.terms(pin.target))
        for rule in rules:
            terms = set(self._target.terms(rule.target))
            if terms <= pinned if rule.kind == BAN else terms != pinned:
                first, second = sorted((pin, rule), key=rules.index)
                raise InputError(
                    f"{second.place}: {_spell(second)} contradicts {first.place}, {_spell(first)}. "
                    "Remove one. To search for several translations, put them in one target."
                )


def _spell(rule: Rule) -> str:
    target = "" if rule.kind == KEEP else f" as {excerpt(rule.target)}"
    return f"{rule.kind} {excerpt(rule.source)}{target}"


def overridden(stored: Sequence[Rule], newer: Sequence[Rule]) -> list[Rule]:
    """Both sets of rules. Where both have a source, only the newer count."""
    replaced = {rule.source.casefold() for rule in newer}
    return [*newer, *(rule for rule in stored if rule.source.casefold() not in replaced)]
