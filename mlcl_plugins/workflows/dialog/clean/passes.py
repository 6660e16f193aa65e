"""The first two passes over a log: the rules' survey, and the judge's scores."""

import sqlite3
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.judge import Judge, conversation_of
from mlcl_plugins.dialog.cleaning import MEANINGS, Reason
from mlcl_plugins.dialog.cleaning.duplicates import Duplicates
from mlcl_plugins.dialog.cleaning.languages import foreign_language
from mlcl_plugins.dialog.cleaning.leaks import HeldOut
from mlcl_plugins.dialog.cleaning.rules import declines
from mlcl_plugins.dialog.cleaning.survey import Survey, survey
from mlcl_plugins.dialog.cleaning.verdicts import mark_unfit
from mlcl_plugins.dialog.cleaning.words import is_question, plain, words_of
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.logs import ChatLog
from mlcl_plugins.dialog.data.turns import TOOL, ChatPair
from mlcl_plugins.files.errors import InputError, excerpt

Item = TypeVar("Item")

BLOCK = 512  # answers scored at once; a kill loses at most these
_LOGGED_SECONDS = 30
_LONGEST_NAME = 3  # words
_MAY_BE_HARMFUL = 0.4  # a request above this chance may be refused
_SUITS_ITS_QUERY = 0.25  # a common answer above this chance is a stock reply, and no dodge


@dataclass(frozen=True)
class Checks:
    """What to look for, and what becomes of a conversation with a bad answer."""

    reasons: frozenset[Reason]
    keep: float | None
    fate: Literal["drop", "trim", "mask"]


def chosen_reasons(
    only: Iterable[str], skip: Iterable[str], *, keep: float | None, has_other_log: bool
) -> frozenset[Reason]:
    by_label = {reason.label: reason for reason in MEANINGS}
    only, skip = ([names] if isinstance(names, str) else list(names) for names in (only, skip))
    for name in (*only, *skip):
        if name not in by_label:
            raise InputError(f"{excerpt(name)} is no reason. Give any of {', '.join(by_label)}.")
    reasons = {by_label[name] for name in only or by_label if name not in skip}
    if keep is not None and not 0 <= keep <= 1:
        raise InputError(f"the share to keep is {keep}. Give one from 0 to 1, such as 0.8.")
    if keep is not None and Reason.UNFIT not in reasons:
        raise InputError("--keep ranks records by the judge. Leave `unfit` among the reasons.")
    if "leaked" in only and not has_other_log:
        raise InputError("`leaked` needs a test set to look in. Give it with --against.")
    if has_other_log and Reason.LEAKED not in reasons:
        raise InputError("--against looks for `leaked` records. Leave that among the reasons.")
    return frozenset(reasons if has_other_log else reasons - {Reason.LEAKED})


def with_progress(
    items: Iterable[Item], doing: str, unit: str, total: int | None = None
) -> Iterable[Item]:
    """A bar on a terminal. Anywhere else, an update every half minute."""
    pause = 0.2 if sys.stderr.isatty() else _LOGGED_SECONDS
    options = {"mininterval": pause, "maxinterval": pause, "delay": pause, "smoothing": 0}
    return tqdm(items, doing, total, leave=False, unit=f" {unit}", **options)


def survey_log(log: ChatLog, checks: Checks, other: ChatLog | None, scratch: Path) -> Survey:
    """The index of duplicates is in the folder `scratch` meanwhile."""
    held_out, index = HeldOut(other) if other else None, scratch / "duplicates"
    try:
        with closing(Duplicates(index)) as duplicates:
            records = with_progress(log, "reading", "records")
            surveyed = survey(records, checks.reasons, duplicates, held_out)
    except sqlite3.OperationalError as error:
        raise InputError(f"{index}: {error}. Check the free space.") from None
    finally:
        index.unlink(missing_ok=True)
    if not surveyed.sizes:
        raise InputError(f"{log.path} holds no record to clean. Check the file.")
    return surveyed


def judge_log(
    log: ChatLog, judge: Judge, surveyed: Survey, checks: Checks
) -> tuple[np.ndarray, Counter[str]]:
    """Add the judge's findings to the survey.

    Returns:
        (answers,) scores, NaN where none was needed; and the answers that the judge could not
        read, counted by language.
    """
    if Reason.REFUSAL in surveyed.faults:
        _excuse_refusals(log.again(), judge, surveyed)
    scores = np.full(len(surveyed.faults), np.nan, np.float32)
    met: Counter[str] = Counter()

    def readable() -> Iterator[tuple[int, ChatPair]]:
        for place, pair in _in_doubt(log, surveyed, checks):
            if judge.seeks_relevance and checks.keep is None and _has_no_subject(pair, surveyed):
                continue
            if not judge.languages or not foreign_language(pair, judge.languages, met):
                yield place, pair

    for block in batched(readable(), BLOCK):
        score = judge.screen if checks.keep is None else judge.score
        scores[[place for place, _ in block]] = score([conversation_of(pair) for _, pair in block])
        if common := {place: conversation_of(p) for place, p in block if surveyed.is_common(p)}:
            for place, chance in zip(common, judge.fit([*common.values()]), strict=True):
                surveyed.faults[place] = Reason.UNIVERSAL * (chance < _SUITS_ITS_QUERY)
    mark_unfit(surveyed, scores, keep=checks.keep)
    for code in judge.languages or ():
        del met[code]
    return scores, met


def not_judged(answers: Mapping[str, int]) -> list[str]:
    """A line for the summary, if there is anything to say."""
    counts = ", ".join(f"{count:,} in {code}" for code, count in Counter(answers).most_common())
    advice = "Only the rules checked them, since the judge does not know these languages."
    return [f"answers not judged: {counts}. {advice}"] if answers else []


def _excuse_refusals(log: ChatLog, judge: Judge, surveyed: Survey) -> None:
    """The rules know a harmful request only by its words, and the judge by its meaning."""
    pairs = (answer.pair for record in log for answer in record.answers)
    marked = enumerate(zip(pairs, surveyed.faults, strict=False))
    refused = ((place, pair) for place, (pair, fault) in marked if fault == Reason.REFUSAL)
    for block in batched(refused, BLOCK):
        chances = judge.harm([conversation_of(pair) for _, pair in block])
        for (place, _), chance in zip(block, chances, strict=True):
            surveyed.faults[place] = Reason.REFUSAL * (chance < _MAY_BE_HARMFUL)


def _has_no_subject(pair: ChatPair, surveyed: Survey) -> bool:
    """A sign, a letter or a refusal has none, and a tool's output is no query to stay close to.

    Whether a bare name answers a question is a matter of fact, which the judge does not know.
    """
    if len(plain(pair.response)) < 2 or declines(pair.response) or pair.context[-1].role == TOOL:
        return True
    is_a_name = len(words_of(pair.response)) <= _LONGEST_NAME and not surveyed.is_common(pair)
    return is_a_name and is_question(pair.query)


def _in_doubt(log: ChatLog, surveyed: Survey, checks: Checks) -> Iterator[tuple[int, ChatPair]]:
    """The answers in words whose score can still change what is kept, each with its place."""
    records = with_progress(log, "judging", "records", len(surveyed.sizes))
    for record, (reason, _, places) in zip(records, surveyed, strict=False):
        faults = surveyed.faults[places]
        if reason or (checks.fate == "drop" and any(faults)):
            continue
        for place, (answer, fault) in enumerate(zip(record.answers, faults, strict=False)):
            if fault and checks.fate == "trim":
                break
            if answer.pair.response and not fault:
                yield places.start + place, answer.pair
