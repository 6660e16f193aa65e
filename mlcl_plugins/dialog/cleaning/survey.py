"""One pass over a log without a model, which leaves a few bytes for each answer."""

from array import array
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from mlcl_plugins.dialog.cleaning import Reason
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates, Sides
from mlcl_plugins.dialog.cleaning.endings import breaks_off, ends_open, lacks_its_stop
from mlcl_plugins.dialog.cleaning.leaks import HeldOut
from mlcl_plugins.dialog.cleaning.rules import RULES, is_a_stock_answer
from mlcl_plugins.dialog.cleaning.words import words_of
from mlcl_plugins.dialog.data.logs import Answer, Record
from mlcl_plugins.dialog.data.logs.messages import calls_a_tool
from mlcl_plugins.dialog.data.turns import ChatPair

_COMMON_SHARE, _COMMON_QUERIES = 0.005, 4
_UNSTOPPED = 255  # in place of a reason, until the whole log tells whether it is a cut
_CUTS_AMONG_UNSTOPPED = 0.2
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
    rules = [(reason, rule) for reason, rule in RULES.items() if reason in reasons]
    found, stock, broken_off = Survey(), array("q"), 0
    counts_stock = Reason.UNIVERSAL in reasons and Reason.UNFIT in reasons
    for number, record in enumerate(records, 1):
        faults = bytearray()
        for answer in record.answers:
            pair, fault = answer.pair, 0
            if not is_only_a_call(answer):
                fault = next((reason for reason, rule in rules if rule(pair)), 0)
            if Reason.TRUNCATED in reasons and fault in (0, Reason.TRUNCATED) and ends_open(pair):
                broken_off += breaks_off(pair) and bool(fault)
                fault = fault or _UNSTOPPED * lacks_its_stop(pair)
            if counts_stock and is_a_stock_answer(pair):
                stock.extend((hash(words_of(pair.response)), hash(words_of(pair.query))))
            faults.append(fault)
        if faults and Reason.TRUNCATED in reasons and _met_a_limit(record):
            faults[-1] = Reason.TRUNCATED

        reason, original = Reason.NONE, None
        if not faults and Reason.EMPTY in reasons and not calls_a_tool(record.rows[0].values):
            reason = Reason.EMPTY
        elif held_out and (original := held_out.leaked_in([a.pair for a in record.answers])):
            reason = Reason.LEAKED
        elif Reason.DUPLICATE in reasons:
            sides, clear = Sides.of(record), bytes(faults).replace(bytes([_UNSTOPPED]), b"\0")
            original = duplicates.original_of(sides, record.place(number), faults=clear)
            reason = Reason.DUPLICATE if original else Reason.NONE
        found.faults += faults
        found.sizes.append(len(faults))
        found.reasons.append(reason)
        found.originals.append(original or 0)

    # People forget a full stop, but only a cut leaves "and then the". A cut falls on such a word
    # about every third time, so their number tells whether this log's open endings are cuts.
    are_cuts = broken_off >= max(3, _CUTS_AMONG_UNSTOPPED * found.faults.count(_UNSTOPPED))
    found.faults = found.faults.replace(bytes([_UNSTOPPED]), bytes([Reason.TRUNCATED * are_cuts]))
    found.common = _common(stock, len(found.faults))
    return found


def is_only_a_call(answer: Answer) -> bool:
    values = answer.row.values
    return not answer.pair.response and calls_a_tool(values.get("chosen", values.get("response")))


def _met_a_limit(record: Record) -> bool:
    """Whether the log itself says that the last answer ran out of tokens."""
    fields = record.rows[-1].fields
    return any(fields.get(name) == value for name, value in _STOPPED_BY_A_LIMIT)


def _common(hashes: array, answers: int) -> set[int]:
    """`hashes` has those of a response and of its query in turn."""
    distinct = np.unique(np.asarray(hashes).reshape(-1, 2), axis=0)
    responses, counts = np.unique(distinct[:, 0], return_counts=True)
    return set(responses[counts >= max(_COMMON_QUERIES, _COMMON_SHARE * answers)].tolist())
