"""The report of recipes/dialog.sh: plain against calibrated, with and without MMI."""

import math
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.evaluation.intervals import relative_changes, shown_change
from mlcl_plugins.dialog.evaluation.metrics import Evaluator, columns_of, shown
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import read_parallel
from mlcl_plugins.files.writing import write_json, write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.explain import heat_map
from mlcl_plugins.workflows.dialog.report_parts import (
    assess_calibrator,
    evenly,
    perplexity,
    verdict,
)

_SYSTEMS = {
    "plain": "Plain",
    "model": "Calibrated",
    "plain-mmi": "Plain + MMI",
    "model-mmi": "Calibrated + MMI",
}
_BEST = "checkpoint_best.pt"


def write_report(run: Path, *, vectors: Path | None, rollout: str) -> None:
    """Write RUN/metrics.json, RUN/report.html, and RUN/summary.txt for the terminal."""
    data = DialogFolder(run / "data")
    queries, references = data.raw_text("test", 0), data.raw_text("test", 1)
    responses = read_parallel(*(run / "responses" / f"{name}.txt" for name in _SYSTEMS))
    evaluator = Evaluator([references], lang=data.tokenizer.lang)
    by_system = evaluator.statistics(responses, queries=queries, vectors=vectors)
    statistics = dict(zip(_SYSTEMS, by_system, strict=True))
    perplexities = {n: perplexity(run / n / _BEST, data.pairs("test")) for n in ("plain", "model")}
    metrics = {
        name: found.metrics() | {"perplexity": perplexities[name.removesuffix("-mmi")]}
        for name, found in statistics.items()
    }
    changes = {
        name: relative_changes(
            [statistics[name]], [statistics[name.replace("model", "plain")]], queries
        )
        for name in ("model", "model-mmi")
    }
    calibrator = run / "calibrator" / _BEST
    pairs = data.chat_pairs("test")
    assessed = assess_calibrator(calibrator, pairs, data.quality("test"))
    signature = evaluator.signature(vectors)
    write_json(
        run / "metrics.json",
        {"systems": metrics, "changes": changes, "calibrator": assessed, "signature": signature},
    )

    verdicts = [
        f"Without MMI, {verdict(changes['model'])}",
        f"With MMI, {verdict(changes['model-mmi'])}",
    ]
    illustrated = [pair.texts for pair in pairs[:: math.ceil(len(pairs) / 8)]]
    write_page(
        run / "report.html",
        "dialog.html",
        train_pairs=len(data.pairs("train")),
        test_pairs=len(queries),
        verdicts=verdicts,
        rows=[(label, metrics[name]) for name, label in _SYSTEMS.items()],
        columns=columns_of(metrics["plain"]),
        changes=[("Without MMI", changes["model"]), ("With MMI", changes["model-mmi"])],
        changed_columns=columns_of(statistics["plain"].metrics(), cumulative=False),
        shown=shown,
        shown_change=shown_change,
        reference_length=np.mean([len(evaluator.words(text)) for text in references]),
        signature=signature,
        heat=heat_map(run / "model" / _BEST, calibrator, illustrated, rollout=rollout),
        names=_SYSTEMS.values(),
        examples=evenly([queries, references, *responses], 30),
        **assessed,
    )

    summary = []
    for query, *answers in evenly([queries, *responses], 6):
        labelled = zip(_SYSTEMS.values(), answers, strict=True)
        summary += [f"> {query}", *(f"  {label:18}{answer}" for label, answer in labelled)]
    if assessed["accuracy"]:
        share = assessed["accuracy"]["predicted"]
        summary += ["", f"The calibrator prefers the true response on {share:.1%} of test queries."]
    write_lines(run / "summary.txt", summary + verdicts)
