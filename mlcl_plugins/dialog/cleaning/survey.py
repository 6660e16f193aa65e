"""One pass over a log without a model, which leaves a few bytes for each answer."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates, Sides
from mlcl_plugins.dialog.cleaning.endings import ends_open, lacks_its_stop
from mlcl_plugins.dialog.cleaning.languages import may_be_translated
from mlcl_plugins.dialog.cleaning.leaks import HeldOut
from mlcl_plugins.dialog.cleaning.rules import RULES, declines, is_a_stock_answer
from mlcl_plugins.dialog.cleaning.words import words_of
from mlcl_plugins.dialog.data.logs import Answer, Record
from mlcl_plugins.dialog.data.logs.messages import calls_a_tool
from mlcl_plugins.dialog.data.turns import ChatPair

_COMMON_SHARE, _COMMON_QUERIES = 0.005, 4
# In place of a reason, until the whole log tells whether they are faults.
_UNSTOPPED, _PASSING = 255, 254
_HABIT = 0.01  # of the answers
_FEWEST_SIGNS, _SHARE_OF_SIGNS = 3, 0.7
_MANY_REFUSALS = 10
_STOPPED_BY_A_LIMIT = {("finish_reason", "length"), ("stop_reason", "max_tokens")}


@dataclass
class Survey:
    faults: bytearray = field(default_factory=bytearray)  # a `Reason` for each answer
    sizes: array = field(default_factory=lambda: array("I"))  # each record's number of answers
    reasons: bytearray = field(default_factory=bytearray)  # against each record as a whole
    originals: array = field(default_factory=lambda: array("I"))  # the place that it repeats, or 0
    common: set[int] = field(default_factory=set)  # hashes of the answers to many queries

    def __iter__(self) -> Iterator[tuple[int, int, slice]]:
        """For each record: its own reason, its original, and the places of its answers."""
        start = 0
        for reason, original, size in zip(self.reasons, self.originals, self.sizes, strict=True):
            yield reason, original, slice(start, start + size)
            start += size

    def is_common(self, pair: ChatPair) -> bool:
        return hash(words_of(pair.response)) in self.common and is_a_stock_answer(pair)


def survey(
    records: Iterable[Record],
    reasons: Collection[Reason],
    duplicates: Duplicates,
    held_out: HeldOut | None,
) -> Survey:
    found, rules = Survey(), _Rules(reasons)
    for number, record in enumerate(records, 1):
        faults = rules.faults(record.answers)
        if faults and Reason.TRUNCATED in reasons and _met_a_limit(record):
            faults[-1] = Reason.TRUNCATED
        reason, original = Reason.NONE, None
        if not faults and Reason.EMPTY in reasons and not calls_a_tool(record.rows[0].values):
            reason = Reason.EMPTY
        elif held_out and (original := held_out.leaked_in([a.pair for a in record.answers])):
            reason = Reason.LEAKED
        elif Reason.DUPLICATE in reasons:
            sides, clear = Sides.of(record), _replaced(faults, _UNSTOPPED, Reason.NONE)
            original = duplicates.original_of(sides, record.place(number), faults=bytes(clear))
            reason = Reason.DUPLICATE if original else Reason.NONE
        found.faults += faults
        found.sizes.append(len(faults))
        found.reasons.append(reason)
        found.originals.append(original or 0)
    rules.settle(found)
    return found


class _Rules:
    """The chosen rules, and the evidence for what only the whole log can settle."""

    def __init__(self, reasons: Collection[Reason]) -> None:
        self._rules = [(reason, rule) for reason, rule in RULES.items() if reason in reasons]
        self._seeks_cuts = Reason.TRUNCATED in reasons
        self._seeks_refusals = Reason.REFUSAL in reasons
        self._seeks_stock = Reason.UNIVERSAL in reasons and Reason.UNFIT in reasons
        self._translated = self._rightly_declined = 0
        self._stock = array("q")  # hashes of a response and of its query, in turn

    def faults(self, answers: Sequence[Answer]) -> bytearray:
        found = bytearray(0 if is_only_a_call(a) else self._fault(a.pair) for a in answers)
        is_a_chat = len(answers) > 1 or any(len(a.pair.context) > 2 for a in answers)
        return _replaced(found, Reason.UNIVERSAL, _PASSING) if is_a_chat else found

    def _fault(self, pair: ChatPair) -> int:
        fault = next((reason for reason, rule in self._rules if rule(pair)), Reason.NONE)
        if self._seeks_stock and is_a_stock_answer(pair):
            self._stock.extend((hash(words_of(pair.response)), hash(words_of(pair.query))))
        self._rightly_declined += self._seeks_refusals and not fault and declines(pair.response)
        if fault == Reason.LANGUAGE:
            self._translated += may_be_translated(pair)
        elif not fault and self._seeks_cuts and ends_open(pair) and lacks_its_stop(pair):
            return _UNSTOPPED
        return fault

    def settle(self, found: Survey) -> None:
        def prevail(signs: int, among: int) -> bool:
            return signs >= max(_FEWEST_SIGNS, _SHARE_OF_SIGNS * found.faults.count(among))

        # People forget a full stop, but only a cut leaves "and then the". About every second cut
        # is as plain as that, so their number tells whether this log's open endings are cuts.
        are_cuts = prevail(found.faults.count(Reason.TRUNCATED), _UNSTOPPED)
        found.faults = _replaced(found.faults, _UNSTOPPED, Reason.TRUNCATED * are_cuts)
        # In a chat, anybody may not know something. It is a fault only as a habit.
        is_a_habit = found.faults.count(_PASSING) > _HABIT * len(found.faults)
        found.faults = _replaced(found.faults, _PASSING, Reason.UNIVERSAL * is_a_habit)
        if prevail(self._translated, Reason.LANGUAGE):  # parallel text needs no instruction
            found.faults = _replaced(found.faults, Reason.LANGUAGE, Reason.NONE)
        # Harm is told by its words, which a subtle request lacks. So where most refusals are
        # plainly right, the others probably are too.
        if self._rightly_declined >= max(_MANY_REFUSALS, 2 * found.faults.count(Reason.REFUSAL)):
            found.faults = _replaced(found.faults, Reason.REFUSAL, Reason.NONE)

        distinct = np.unique(np.asarray(self._stock).reshape(-1, 2), axis=0)
        responses, queries = np.unique(distinct[:, 0], return_counts=True)
        many = max(_COMMON_QUERIES, _COMMON_SHARE * len(found.faults))
        found.common = set(responses[queries >= many].tolist())


def _replaced(faults: bytearray, old: int, new: int) -> bytearray:
    return faults.replace(bytes([old]), bytes([new]))


def is_only_a_call(answer: Answer) -> bool:
    values = answer.row.values
    return not answer.pair.response and calls_a_tool(values.get("chosen", values.get("response")))


def _met_a_limit(record: Record) -> bool:
    """Whether the log itself says that the last answer ran out of tokens."""
    fields = record.rows[-1].fields
    return any(fields.get(name) == value for name, value in _STOPPED_BY_A_LIMIT)
