"""The report of recipes/dialog.sh: plain against calibrated, with and without MMI."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from mlcl_plugins.dialog.evaluation.intervals import (
    Changes,
    direction,
    relative_changes,
    shown_score,
)
from mlcl_plugins.dialog.evaluation.metrics import SCORE
from mlcl_plugins.dialog.evaluation.verdict import FEWEST_QUERIES, cautions, commonest, verdict
from mlcl_plugins.dialog.weighting.copying import copying_is_usual
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import read_parallel
from mlcl_plugins.files.writing import write_json, write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.evaluation.report_judge import ReportJudge, judge_cautions
from mlcl_plugins.workflows.dialog.evaluation.report_parts import (
    TABLE_TOOLS,
    assess_calibrator,
    evenly,
    measure,
    perplexity,
)
from mlcl_plugins.workflows.dialog.scoring.explain import HeatMap, context_heat_map, heat_map
from mlcl_plugins.workflows.dialog.weighting.best_answers import data_that_was_weighed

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
    names: Sequence[str],
    *,
    vectors: Path | None,
    rollout: str,
    judge: ReportJudge | None = None,
    policy: str | None = None,
    scorer: str | None = None,
) -> None:
    """Write RUN/metrics.json, RUN/report.html, and RUN/summary.txt for the terminal.

    `names` are those of the files in RUN/responses; valid-NAME answers the validation queries.
    With a pretrained model, `policy` names the generator in RUN whose rollouts the page shows,
    or is `context`. `scorer` names what scored the pairs in place of RUN's own calibrator.
    """
    systems = {name: label for name, label in _SYSTEMS.items() if name in names}
    data = DialogFolder(run / "data")
    queries, references = data.raw_text("test", 0), data.raw_text("test", 1)
    files = (run / "responses" / f"{name}.txt" for name in systems)
    responses = dict(zip(systems, read_parallel(*files), strict=True))
    texts = [*responses.values(), references]
    measured, signature = measure(run, [*systems, None], data, "test", vectors=vectors, judge=judge)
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
    may_copy = copying_is_usual(data.chat_pairs("train"))
    verdicts = {name: verdict(found, queries, may_copy=may_copy) for name, found in changes.items()}
    mmi = {name: _mmi_weights(run / file) for name, file in _MMI_FILES.items() if name in systems}
    warnings = list(judge_cautions(judge))
    for name, label in systems.items():
        warnings += cautions(label, responses[name], statistics[name], may_copy=may_copy)
    warnings += _warnings(len(queries), mmi, against_untuned)
    unequal = _unequal_updates(run) if policy == "context" else []
    warnings += unequal
    scores = {
        name: {"mean": found.metrics()[SCORE]}
        | relative_changes([found], [statistics["plain"]], queries)[SCORE]
        for name, found in zip([*systems, "references"], measured, strict=True)
        if SCORE in found.means
    }
    validated = [name for name in systems if f"valid-{name}" in names]
    choice = _choice(run, data, validated, judge, may_copy=may_copy)
    tested = data.chat_pairs("test"), data.quality("test")
    assessed = None if scorer else assess_calibrator(run / "calibrator" / _BEST, *tested)
    results = {
        "scores": scores,
        "choice": choice,
        "systems": metrics,
        "changes": changes,
        "calibrator": assessed,
        "signature": signature,
        "references": measured[-1].metrics_without_references(),
        "against_untuned": against_untuned,
        "mmi": mmi,
        "judge": judge and judge.name,
        "judge_kind": judge and judge.kind,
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
        has_equal_updates=not unequal,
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

    summary = [f"The mean score from {results['judge']}, on the test queries:"] if scores else []
    for name, score in scores.items():
        change = "" if name == "plain" else f"  against plain {shown_score(score)}"
        summary.append(f"  {systems.get(name, 'References'):18}{score['mean']:7.3f}{change}")
    summary += [
        f"{_COMPARED[name]}: {found}" if mmi else str(found) for name, found in verdicts.items()
    ]
    summary += ["", f"{choice['headline']} {choice['reasons']}"]
    summary += [*(f"Beware: {warning}" for warning in warnings), ""]
    for query, *answers in evenly([queries, *responses.values()], 6):
        labelled = zip(systems.values(), answers, strict=True)
        summary += [f"> {query}", *(f"  {label:18}{answer}" for label, answer in labelled)]
    write_lines(run / "summary.txt", summary)


def _choice(
    run: Path,
    data: DialogFolder,
    names: Sequence[str],
    judge: ReportJudge | None,
    *,
    may_copy: bool,
) -> dict[str, str]:
    """Which model to use. No test data takes part, so the test figures stay a fair estimate."""
    best, reasons = "plain", "Without --judge, validation data cannot show that calibration helps."
    if judge:
        queries, files = data.raw_text("valid", 0), [f"valid-{name}" for name in names]
        measured, _ = measure(run, files, data, "valid", vectors=None, judge=judge)
        systems = {name: [found] for name, found in zip(names, measured, strict=True)}
        changes = relative_changes(systems["model"], systems["plain"], queries)
        found = verdict(changes, queries, may_copy=may_copy)
        best, shows = ("model", "shows") if found.outcome == "helped" else ("plain", "cannot show")
        reasons = f"Validation data {shows} that calibration helps. On that data: {found.reasons}"
        if "untuned" in systems and len(set(queries)) >= FEWEST_QUERIES:
            lead = relative_changes(systems["untuned"], systems[best], queries)[SCORE]
            if direction(SCORE, lead) > 0:
                reasons = f"On validation data it beats the {_SYSTEMS[best].lower()} one"
                best, reasons = "untuned", f"{reasons} by {shown_score(lead)}."
    where = "as it came" if best == "untuned" else f"RUN/{best}/{_BEST}"
    headline = f"Use the {_SYSTEMS[best].lower()} model, {where}."
    return {"system": best, "headline": headline, "reasons": reasons}


def _perplexities(run: Path, data: DialogFolder, *, untuned: bool) -> dict[str, float]:
    found = {name: perplexity(run / name / _BEST, data.path, "test") for name in ("plain", "model")}
    if untuned:
        found["untuned"] = perplexity(run / "plain" / _BEST, data.path, "test", untuned=True)
    return found


def _heat_map(run: Path, data: DialogFolder, policy: str | None, rollout: str) -> HeatMap:
    if policy == "context":
        weights = run / "weights"
        return context_heat_map(weights, data_that_was_weighed(weights, data), _SHADED_PAIRS)
    pairs = data.chat_pairs("test")
    texts = [pair.texts for pair in pairs[:: math.ceil(len(pairs) / _SHADED_PAIRS)]]
    samples = 2 if policy and policy != "warm" else 16  # a pretrained model's are dear
    model, calibrator = (run / name / _BEST for name in (policy or "model", "calibrator"))
    return heat_map(model, calibrator, texts, rollout=rollout, rollouts=samples)


def _unequal_updates(run: Path) -> list[str]:
    """A teacher's samples split conversations, and a batch counts conversations."""

    def updates(name: str) -> int:
        checkpoint = read_checkpoint(run / name / _BEST, task="contrastive_dialog")
        return checkpoint["optimizer_history"][-1]["num_updates"]

    model, plain = updates("model"), updates("plain")
    if model == plain:
        return []
    counts = f"The calibrated model had {model:,} updates and the plain one {plain:,}"
    return [f"{counts}, which may explain some of the difference between them."]


def _mmi_weights(path: Path) -> dict[str, float]:
    return dict(read_checkpoint(path, task="contrastive_dialog")["task_state"]["mmi"])


def _warnings(
    queries: int, mmi: Mapping[str, Mapping[str, float]], against_untuned: Changes
) -> Iterator[str]:
    for name, weights in mmi.items():
        if not weights["backward"]:
            yield f"{_SYSTEMS[name]} does not use the reverse model: tuning chose λ = 0."
    has_enough = queries >= FEWEST_QUERIES
    for key, better in {SCORE: "better", "relevance_no_echo": "more relevant"}.items():
        if has_enough and key in against_untuned and direction(key, against_untuned[key]) < 0:
            yield f"The judge finds the untuned model {better} than the calibrated one."
