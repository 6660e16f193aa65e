"""Decode the validation queries once, and search the MMI weights on the saved scores."""

from pathlib import Path

import numpy as np
import torch

from mlcl_plugins.dialog.evaluation.metrics import ORDERS, Evaluator
from mlcl_plugins.dialog.evaluation.mmi_tuning import Tuned, tune
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.errors import warn
from mlcl_plugins.files.writing import protect_inputs, whole_file
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.generation.respond import Responder


def tune_mmi(
    model: Path,
    reverse: Path,
    data: Path,
    out: Path,
    *,
    beam: int | None,
    max_queries: int,
    precision: str = "fp32",
) -> Tuned:
    protect_inputs([out], [model, reverse, *data.glob("*.*.*"), *data.glob("dict.*")])
    responder = Responder(
        model, mmi_path=reverse, mmi_weight=0, mmi_length_bonus=0, beam=beam, precision=precision
    )
    beam = responder._beam
    folder = DialogFolder(data)
    count = len(folder.pairs("valid"))
    rows = np.linspace(0, count - 1, min(count, max_queries)).astype(int)
    pairs = folder.chat_pairs("valid")
    queries, references = [pairs[row].context for row in rows], [pairs[r].response for r in rows]
    evaluator = Evaluator([references], lang=folder.tokenizer.lang)

    scores = np.zeros((len(rows), beam, 3))  # forward, backward and length
    scores[..., 0] = -np.inf  # where a beam is short of candidates
    overlap = np.zeros((len(rows), beam, 2 * ORDERS + 2))
    for index, candidates in enumerate(responder.nbest(queries, beam)):
        scores[index, : len(candidates)] = [(c.forward, c.backward, c.tokens) for c in candidates]
        overlap[index, : len(candidates)] = [evaluator.overlap(index, c.text) for c in candidates]
    tuned = tune(scores, overlap)
    if not tuned.fits:
        warn("no weights bring the length within 15% of the references', so BLEU-2 alone chose")

    state = read_checkpoint(reverse, task="contrastive_dialog")
    state["task_state"]["mmi"] = tuned.weights._asdict()
    with whole_file(out, "wb") as stream:
        torch.save(state, stream)
    return tuned
