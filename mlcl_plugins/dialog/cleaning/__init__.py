"""Which records of a chat log to drop, and why."""

import enum


class Reason(enum.IntEnum):
    """One byte for each answer. Its lower-case name is what users see."""

    NONE = 0
    EMPTY = enum.auto()
    ECHO = enum.auto()
    LOOP = enum.auto()
    UNIVERSAL = enum.auto()
    DUPLICATE = enum.auto()
    UNFIT = enum.auto()

    @property
    def label(self) -> str:
        return self.name.lower()


MEANINGS = {
    Reason.EMPTY: "there is no answer",
    Reason.ECHO: "the answer repeats the query, and adds nothing",
    Reason.LOOP: "the answer repeats itself or an earlier turn",
    Reason.UNIVERSAL: "the answer would do for any query",
    Reason.DUPLICATE: "an earlier record is the same, or nearly",
    Reason.UNFIT: "the calibrator finds that the answer does not fit its context",
}
