"""Clean a chat log in three streamed passes: survey it, score it, and write it out."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.dialog.calibrator.judge import JudgeName
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.cleaning import MEANINGS, Reason
from mlcl_plugins.dialog.cleaning.verdicts import decide
from mlcl_plugins.dialog.data.logs import ChatLog, Reading, require_rereadable
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.store import resuming
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.workflows.dialog.clean.outputs import require_writable, write_records
from mlcl_plugins.workflows.dialog.clean.passes import score_log, survey_log
from mlcl_plugins.workflows.dialog.clean.report import Samples, write_report
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge


@dataclass(frozen=True)
class Cleaned:
    """Counts of records."""

    records: int
    kept: int  # whole
    trimmed: int  # kept without their ends
    reasons: dict[str, int]  # of those dropped or trimmed
    skipped: int  # malformed, and not among `records`

    def summary(self) -> list[str]:
        trimmed = f", and {self.trimmed:,} more trimmed" if self.trimmed else ""
        share = self.kept / self.records
        return [
            f"kept {self.kept:,} of {self.records:,} records ({share:.1%}){trimmed}",
            *(
                f"{self.reasons[reason.label]:>9,}  {reason.label}: {meaning}"
                for reason, meaning in MEANINGS.items()
                if reason.label in self.reasons
            ),
        ]


def clean_log(
    log: PathLike,
    out: PathLike,
    *,
    rejected: PathLike | None = None,
    keep: float | None = None,
    trim: bool = False,
    calibrator: JudgeName = "default",
    report: PathLike | None = None,
    history: int | None = None,
    responder: str | None = None,
    skip_bad: bool = False,
) -> Cleaned:
    """Write the sound records of `log` to `out`, unchanged, as `mlcl dialog clean` does."""
    if keep is not None and not 0 <= keep <= 1:
        raise InputError(f"the share to keep is {keep}. Give one from 0 to 1, such as 0.8.")
    reading = Reading(history=history, responder=responder, skip_bad=skip_bad)
    require_rereadable(log)
    protect_inputs([out, rejected, report], [log, *judge_files(calibrator)])
    first_pass = ChatLog(log, reading, labelled=False)
    require_writable(first_pass.table, tables=[out, rejected], others=[report])

    with resuming(out) as (store, scratch):
        surveyed = survey_log(first_pass, scratch)
        with stored_judge(open_judge(calibrator), out, store) as judge:
            score = judge.screen if keep is None else judge.score
            scores = score_log(first_pass.again(), score, surveyed.to_score(trim=trim))
        verdicts = decide(surveyed, scores, keep=keep)
        samples = Samples(verdicts)
        write_records(first_pass, verdicts, out, rejected, trim=trim, on_record=samples.offer)

        counts = Counter(verdicts.reasons.tolist())
        cleaned = Cleaned(
            records=len(verdicts.reasons),
            kept=counts.pop(Reason.NONE, 0),
            trimmed=int(((verdicts.reasons > 0) & (verdicts.sound > 0)).sum()) if trim else 0,
            reasons={Reason(code).label: count for code, count in sorted(counts.items())},
            skipped=first_pass.skipped,
        )
        if report:
            names = {"log": Path(log).name, "calibrator": Path(judge.name).name}
            write_report(report, verdicts, samples, cleaned=cleaned, keep=keep, **names)
    return cleaned
