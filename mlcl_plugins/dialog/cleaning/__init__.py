"""Which records of a chat log to drop, and why."""

import enum


class Reason(enum.IntEnum):
    """One byte for each answer. Its lower-case name is what users see."""

    NONE = 0
    EMPTY = enum.auto()
    TEMPLATE = enum.auto()
    ERROR = enum.auto()
    ECHO = enum.auto()
    LOOP = enum.auto()
    REFUSAL = enum.auto()
    UNIVERSAL = enum.auto()
    TRUNCATED = enum.auto()
    LANGUAGE = enum.auto()
    LEAKED = enum.auto()
    DUPLICATE = enum.auto()
    UNFIT = enum.auto()

    @property
    def label(self) -> str:
        return self.name.lower()


MEANINGS = {
    Reason.EMPTY: "there is no answer",
    Reason.TEMPLATE: "the answer holds a control token, or goes on with the next turn",
    Reason.ERROR: "the answer is a server's message or a placeholder",
    Reason.ECHO: "the answer repeats the query, and adds nothing",
    Reason.LOOP: "the answer repeats itself or an earlier turn",
    Reason.REFUSAL: "the answer refuses, and nothing calls for that",
    Reason.UNIVERSAL: "the answer would do for any query",
    Reason.TRUNCATED: "the answer breaks off",
    Reason.LANGUAGE: "the answer is not in the language that was used or asked for",
    Reason.LEAKED: "the record is in the other log too",
    Reason.DUPLICATE: "an earlier record is the same, or nearly",
    Reason.UNFIT: "the judge finds that the answer does not fit its context",
}
