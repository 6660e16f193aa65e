"""Clean a chat log in three streamed passes: survey it, judge it, and write it out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.dialog.calibrator.judge import Judge, JudgeName
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.cleaning import MEANINGS, Reason
from mlcl_plugins.dialog.cleaning.verdicts import with_verdicts
from mlcl_plugins.dialog.data.logs import ChatLog, Reading, require_rereadable
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.store import resuming
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.clean.outputs import parts_of, require_writable, writing
from mlcl_plugins.workflows.dialog.clean.passes import (
    Checks,
    chosen_reasons,
    judge_log,
    not_judged,
    survey_log,
    with_progress,
)
from mlcl_plugins.workflows.dialog.clean.report import Report
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge


@dataclass(frozen=True)
class Cleaned:
    """Counts of records."""

    records: int
    kept: int  # whole
    trimmed: int  # kept without their ends
    reasons: dict[str, int]  # of those dropped, trimmed or masked
    skipped: int  # malformed, and not among `records`
    masked: int  # kept with their bad answers at weight 0
    unjudged: dict[str, int]  # answers in a language that the judge does not know, by its code

    def summary(self) -> list[str]:
        in_part = {"trimmed": self.trimmed, "masked": self.masked}
        more = "".join(f", and {count:,} more {how}" for how, count in in_part.items() if count)
        share = self.kept / self.records
        return [
            f"kept {self.kept:,} of {self.records:,} records ({share:.1%}){more}",
            *(
                f"{self.reasons[reason.label]:>9,}  {reason.label}: {meaning}"
                for reason, meaning in MEANINGS.items()
                if reason.label in self.reasons
            ),
            *not_judged(self.unjudged),
        ]


def clean_log(
    log: PathLike,
    out: PathLike,
    *,
    rejected: PathLike | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    against: PathLike | None = None,
    keep: float | None = None,
    trim: bool = False,
    mask: bool = False,
    calibrator: JudgeName = "default",
    report: PathLike | None = None,
    history: int | None = None,
    responder: str | None = None,
    skip_bad: bool = False,
) -> Cleaned:
    """Write the sound records of `log` to `out`, unchanged, as `mlcl dialog clean` does."""
    if trim and mask:
        raise InputError("a bad answer is either cut off or masked. Give --trim or --mask.")
    if mask and Path(out).suffix.lower() == ".parquet":
        raise InputError(f"{out}: --mask adds a field to messages. Give an output in .jsonl.")
    reasons = chosen_reasons(only, skip, keep=keep, has_other_log=against is not None)
    checks = Checks(reasons, keep, "trim" if trim else "mask" if mask else "drop")
    reading = Reading(history=history, responder=responder, skip_bad=skip_bad)
    require_rereadable(log)
    protect_inputs([out, rejected, report], [log, against, *judge_files(calibrator)])
    first_pass = ChatLog(log, reading, labelled=False)
    require_writable(first_pass.table, tables=[out, rejected], others=[report])
    other = ChatLog(against, reading, labelled=False) if against else None

    with resuming(out) as (store, scratch):
        surveyed = survey_log(first_pass, checks, other, scratch)
        scores, unjudged, judge_name = None, Counter[str](), None
        if Reason.UNFIT in reasons:
            with stored_judge(_opened(calibrator), out, store) as judge:
                scores, unjudged = judge_log(first_pass.again(), judge, surveyed, checks)
            judge_name = Path(judge.name).name

        page, found, in_part, unmasked = Report(scores), Counter[str](), 0, 0
        with writing(first_pass, out, rejected) as (last_pass, write):
            records = with_progress(last_pass, "writing", "records", len(surveyed.sizes))
            for record, verdict in with_verdicts(records, surveyed, scores):
                kept, dropped = parts = parts_of(record, verdict, checks.fate)
                write(parts, verdict)
                found[verdict.reason or ""] += 1
                in_part += bool(kept and dropped)
                unmasked += mask and not kept and 0 < len(verdict.faults) < len(record.answers)
                if report:
                    page.add(record, verdict)
        if unmasked:
            warn(
                f"{unmasked:,} conversation(s) were dropped, since --mask needs a list of "
                "messages with roles. --trim keeps the start of any conversation."
            )

        cleaned = Cleaned(
            records=len(surveyed.sizes),
            kept=found.pop("", 0),
            trimmed=in_part * trim,
            masked=in_part * mask,
            reasons={
                reason.label: found[reason.label] for reason in MEANINGS if found[reason.label]
            },
            skipped=first_pass.skipped,
            unjudged=dict(unjudged),
        )
        if report:
            meanings = {r.label: meaning for r, meaning in MEANINGS.items() if r in reasons}
            names = {"log": Path(log).name, "judge": judge_name}
            page.write(report, cleaned=cleaned, meanings=meanings, keep=keep, **names)
    return cleaned


def _opened(calibrator: JudgeName) -> Judge:
    try:
        with naming_missing_extras():
            return open_judge(calibrator)
    except InputError as error:
        raise InputError(f"{error} With --skip unfit, cleaning needs no judge.") from None
