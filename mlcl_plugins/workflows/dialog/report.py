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
    "untuned": "Untuned",
    "plain": "Plain",
    "model": "Calibrated",
    "plain-mmi": "Plain + MMI",
    "model-mmi": "Calibrated + MMI",
}
_COMPARED = {"model": "Without MMI", "model-mmi": "With MMI"}
_BEST = "checkpoint_best.pt"


def write_report(
    run: Path,
    *,
    vectors: Path | None,
    rollout: str,
    policy: str | None = None,
    no_mmi: bool = False,
) -> None:
    """Write RUN/metrics.json, RUN/report.html, and RUN/summary.txt for the terminal.

    With a pretrained model, `policy` names the generator in RUN whose rollouts the page shows.
    """
    systems = {
        name: label
        for name, label in _SYSTEMS.items()
        if not (no_mmi and name.endswith("-mmi")) and (policy or name != "untuned")
    }
    compared = {name: label for name, label in _COMPARED.items() if name in systems}
    data = DialogFolder(run / "data")
    queries, references = data.raw_text("test", 0), data.raw_text("test", 1)
    responses = read_parallel(*(run / "responses" / f"{name}.txt" for name in systems))
    evaluator = Evaluator([references], lang=data.tokenizer.lang)
    by_system = evaluator.statistics(responses, queries=queries, vectors=vectors)
    statistics = dict(zip(systems, by_system, strict=True))
    perplexities = {n: perplexity(run / n / _BEST, data.path, "test") for n in ("plain", "model")}
    if policy:
        perplexities["untuned"] = perplexity(run / "plain" / _BEST, data.path, "test", untuned=True)
    metrics = {
        name: found.metrics() | {"perplexity": perplexities[name.removesuffix("-mmi")]}
        for name, found in statistics.items()
    }
    changes = {
        name: relative_changes(
            [statistics[name]], [statistics[name.replace("model", "plain")]], queries
        )
        for name in compared
    }
    calibrator = run / "calibrator" / _BEST
    pairs = data.chat_pairs("test")
    assessed = assess_calibrator(calibrator, pairs, data.quality("test"))
    signature = evaluator.signature(vectors)
    write_json(
        run / "metrics.json",
        {"systems": metrics, "changes": changes, "calibrator": assessed, "signature": signature},
    )

    verdicts = [f"{label}, {verdict(changes[name])}" for name, label in compared.items()]
    illustrated = [pair.texts for pair in pairs[:: math.ceil(len(pairs) / 8)]]
    samples = 2 if policy and policy != "warm" else 16  # a pretrained model's are dear
    rolled_out = run / (policy or "model") / _BEST
    write_page(
        run / "report.html",
        "dialog.html",
        train_pairs=len(data.pairs("train")),
        test_pairs=len(queries),
        verdicts=verdicts,
        rows=[(label, metrics[name]) for name, label in systems.items()],
        columns=columns_of(metrics["plain"]),
        changes=[(label, changes[name]) for name, label in compared.items()],
        changed_columns=columns_of(statistics["plain"].metrics(), cumulative=False),
        shown=shown,
        shown_change=shown_change,
        reference_length=np.mean([len(evaluator.words(text)) for text in references]),
        signature=signature,
        heat=heat_map(rolled_out, calibrator, illustrated, rollout=rollout, rollouts=samples),
        names=systems.values(),
        examples=evenly([queries, references, *responses], 30),
        **assessed,
    )

    summary = []
    for query, *answers in evenly([queries, *responses], 6):
        labelled = zip(systems.values(), answers, strict=True)
        summary += [f"> {query}", *(f"  {label:18}{answer}" for label, answer in labelled)]
    if assessed["accuracy"]:
        share = assessed["accuracy"]["predicted"]
        summary += ["", f"The calibrator prefers the true response on {share:.1%} of test queries."]
    write_lines(run / "summary.txt", summary + verdicts)
