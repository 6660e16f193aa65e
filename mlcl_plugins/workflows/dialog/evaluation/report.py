"""The report of recipes/dialog.sh: plain against calibrated, with and without MMI."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from mlcl_plugins.dialog.evaluation.intervals import Changes, direction, relative_changes
from mlcl_plugins.dialog.evaluation.metrics import Statistics
from mlcl_plugins.dialog.evaluation.verdict import FEWEST_QUERIES, cautions, commonest, verdict
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import read_parallel
from mlcl_plugins.files.writing import write_json, write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.evaluation.report_parts import (
    TABLE_TOOLS,
    assess_calibrator,
    evenly,
    measure,
    perplexity,
)
from mlcl_plugins.workflows.dialog.scoring.explain import HeatMap, context_heat_map, heat_map

_SYSTEMS = {
    "untuned": "Untuned",
    "plain": "Plain",
    "model": "Calibrated",
    "plain-mmi": "Plain + MMI",
    "model-mmi": "Calibrated + MMI",
}
_COMPARED = {"model": "Without MMI", "model-mmi": "With MMI"}
_MMI_FILES = {"plain-mmi": "mmi-plain.pt", "model-mmi": "mmi.pt"}
_BEST = "checkpoint_best.pt"
_SHADED_PAIRS = 8


def write_report(
    run: Path,
    *,
    vectors: Path | None,
    rollout: str,
    judge: str | None = None,
    policy: str | None = None,
    scorer: str | None = None,
    no_mmi: bool = False,
) -> None:
    """Write RUN/metrics.json, RUN/report.html, and RUN/summary.txt for the terminal.

    With a pretrained model, `policy` names the generator in RUN whose rollouts the page shows,
    or is `context`. `scorer` names a calibrator that stood in for RUN's own.
    """
    systems = {
        name: label
        for name, label in _SYSTEMS.items()
        if not (no_mmi and name.endswith("-mmi")) and (policy or name != "untuned")
    }
    data = DialogFolder(run / "data")
    queries, references = data.raw_text("test", 0), data.raw_text("test", 1)
    files = (run / "responses" / f"{name}.txt" for name in systems)
    responses = dict(zip(systems, read_parallel(*files), strict=True))
    texts = [*responses.values(), references]
    measured, signature = measure(texts, data, "test", vectors=vectors, judge=judge)
    statistics = dict(zip(systems, measured[:-1], strict=True))

    perplexities = _perplexities(run, data, untuned=bool(policy))
    metrics = {
        name: found.metrics() | {"perplexity": perplexities[name.removesuffix("-mmi")]}
        for name, found in statistics.items()
    }
    changes = {
        name: relative_changes([found], [statistics[name.replace("model", "plain")]], queries)
        for name, found in statistics.items()
        if name in _COMPARED
    }
    against_untuned = {}
    if policy:
        against_untuned = relative_changes([statistics["model"]], [statistics["untuned"]], queries)
    verdicts = {name: verdict(found, queries) for name, found in changes.items()}
    mmi = {name: _mmi_weights(run / file) for name, file in _MMI_FILES.items() if name in systems}
    warnings = list(_warnings(responses, statistics, mmi, against_untuned))
    tested = data.chat_pairs("test"), data.quality("test")
    assessed = None if scorer else assess_calibrator(run / "calibrator" / _BEST, *tested)
    results = {
        "systems": metrics,
        "changes": changes,
        "calibrator": assessed,
        "signature": signature,
        "references": measured[-1].metrics_without_references(),
        "against_untuned": against_untuned,
        "mmi": mmi,
        "judge": judge,
        "verdicts": {name: found._asdict() for name, found in verdicts.items()},
        "warnings": warnings,
    }
    write_json(run / "metrics.json", results)

    write_page(
        run / "report.html",
        "dialog.html",
        train_pairs=len(data.pairs("train")),
        test_pairs=len(queries),
        scorer=scorer,
        labels=systems,
        compared=_COMPARED,
        rows=[(label, metrics[name]) for name, label in systems.items()],
        changed=[(_COMPARED[name], found) for name, found in changes.items()],
        commonest=list(map(commonest, texts, measured)),
        heat=_heat_map(run, data, policy, rollout),
        examples=evenly([queries, references, *responses.values()], 30),
        **results,
        **TABLE_TOOLS,
    )

    summary = []
    for query, *answers in evenly([queries, *responses.values()], 6):
        labelled = zip(systems.values(), answers, strict=True)
        summary += [f"> {query}", *(f"  {label:18}{answer}" for label, answer in labelled)]
    summary += ["", *(f"{_COMPARED[name]}: {found}" for name, found in verdicts.items())]
    write_lines(run / "summary.txt", summary + [f"Beware: {warning}" for warning in warnings])


def _perplexities(run: Path, data: DialogFolder, *, untuned: bool) -> dict[str, float]:
    found = {name: perplexity(run / name / _BEST, data.path, "test") for name in ("plain", "model")}
    if untuned:
        found["untuned"] = perplexity(run / "plain" / _BEST, data.path, "test", untuned=True)
    return found


def _heat_map(run: Path, data: DialogFolder, policy: str | None, rollout: str) -> HeatMap:
    if policy == "context":
        return context_heat_map(run / "weights", data, _SHADED_PAIRS)
    pairs = data.chat_pairs("test")
    texts = [pair.texts for pair in pairs[:: math.ceil(len(pairs) / _SHADED_PAIRS)]]
    samples = 2 if policy and policy != "warm" else 16  # a pretrained model's are dear
    model, calibrator = (run / name / _BEST for name in (policy or "model", "calibrator"))
    return heat_map(model, calibrator, texts, rollout=rollout, rollouts=samples)


def _mmi_weights(path: Path) -> dict[str, float]:
    return dict(read_checkpoint(path, task="contrastive_dialog")["task_state"]["mmi"])


def _warnings(
    responses: Mapping[str, list[str]],
    statistics: Mapping[str, Statistics],
    mmi: Mapping[str, Mapping[str, float]],
    against_untuned: Changes,
) -> Iterator[str]:
    for name, texts in responses.items():
        yield from cautions(_SYSTEMS[name], texts, statistics[name])
    for name, weights in mmi.items():
        if not weights["backward"]:
            yield f"{_SYSTEMS[name]} does not use the reverse model: tuning chose λ = 0."
    relevance = against_untuned.get("relevance_no_echo")
    has_enough = len(responses["model"]) >= FEWEST_QUERIES
    if relevance and has_enough and direction("relevance_no_echo", relevance) < 0:
        yield "The judge finds the untuned model more relevant than the calibrated one."
