"""Run a judge over the training pairs, as the CNN calibrator's teacher."""

from pathlib import Path

from mlcl_plugins.dialog.calibrator.echo_negatives import RareWords
from mlcl_plugins.dialog.calibrator.judge import JudgeName
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.calibrator.teacher import pairs_to_score, write_teacher_scores
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.store import resuming
from mlcl_plugins.files.writing import protect_inputs
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge


def teach(data: Path, out: Path, *, calibrator: JudgeName, max_pairs: int) -> int:
    """Return how many pairs it scored: true ones, and as many with a swapped response."""
    protect_inputs([out], [data, *judge_files(calibrator)])
    folder = DialogFolder(data)
    pairs = folder.joint_pairs("train")
    rows = pairs_to_score(
        pairs, RareWords(pairs.responses.counts(len(folder.joint_symbols))), most=max_pairs
    )
    if not len(rows):
        raise InputError(
            f"{data} has no two responses whose rare words are all new to a context, so there is "
            "nothing to teach. Add pairs, or raise --max-pairs."
        )
    with resuming(out) as (store, _), stored_judge(open_judge(calibrator), out, store) as judge:
        write_teacher_scores(
            out,
            judge,
            rows=rows,
            pairs=folder.chat_pairs("train"),
            fingerprint=folder.pairs("train").fingerprint(),
        )
    return rows.size
