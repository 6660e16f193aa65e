"""The runs, metrics and HTML page that say whether search got better."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins.clir.candidates.features import PAIR
from mlcl_plugins.clir.forest.programme import feature_totals
from mlcl_plugins.clir.search.engines import surface_words
from mlcl_plugins.clir.search.runs import DEPTH, run_lines
from mlcl_plugins.clir.tuning.model import Model, Rescorer
from mlcl_plugins.clir.tuning.searcher import Searcher
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.writing import copy_whole, write_json, write_lines
from mlcl_plugins.workflows.clir.comparison import Comparison, System

OUTPUTS = (
    "baseline.trec",
    "tuned.trec",
    "tuned.dev.trec",
    "model.pt",
    "metrics.json",
    "report.html",
)

_PAIRS, _WINS, _LOSSES, _SHOWN_TERMS = 12, 4, 2, 16


def write_report(comparison: Comparison, out: Path) -> dict[str, Any]:
    """Write OUTPUTS, and return the metrics."""
    searcher = Searcher(comparison.data, comparison.best_model)
    for name, system, split in (
        ("baseline.trec", comparison.baseline, comparison.searched),
        ("tuned.trec", comparison.chosen, comparison.searched),
        ("tuned.dev.trec", comparison.chosen, "dev"),
    ):
        queries = zip(comparison.splits[split].ids, system.outcomes[split].queries, strict=True)
        write_lines(out / name, run_lines(searcher.results(queries, DEPTH)))
    copy_whole(str(comparison.best_tuned.checkpoint), out / "model.pt")
    metrics = comparison.metrics()
    write_json(out / "metrics.json", metrics)

    shown = comparison.best_tuned if comparison.chosen is comparison.baseline else comparison.chosen
    before, after = (
        system.outcomes[comparison.measured].values["map"]
        for system in (comparison.baseline, shown)
    )
    write_page(
        out / "report.html",
        "clir_report.html",
        metrics=metrics,
        shown=shown.name,
        best_tuned=comparison.best_tuned.name,
        plot=_plot(after - before),
        wins=int((after > before).sum()),
        losses=int((after < before).sum()),
        ties=int((after == before).sum()),
        pairs=_moved_pairs(comparison),
        examples=_examples(comparison, shown, before, after),
    )
    return metrics


def _plot(changes: np.ndarray) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    ordered = np.sort(changes)[::-1]
    figure = Figure(figsize=(10, 2.4), layout="constrained")
    axes = figure.subplots()
    axes.stairs(ordered.clip(min=0), fill=True, color="#2f8f5b")
    axes.stairs(ordered.clip(max=0), fill=True, color="#c8473d")
    axes.axhline(0, color="#1c2430", linewidth=0.6)
    axes.set(xlim=(0, len(ordered)), ylim=(-1, 1), xlabel="queries, by gain", ylabel="change in AP")
    axes.spines[["top", "right"]].set_visible(False)
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": "mlcl", "svg.fonttype": "none"}):
        figure.savefig(
            drawing, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    return drawing.getvalue()[drawing.getvalue().index("<svg") :]


def _feature_uses(comparison: Comparison, model: Model) -> np.ndarray:
    data, size = comparison.data, len(comparison.data.names.features)
    rescorer = Rescorer(model, data.index, data.names)
    queries = comparison.splits[comparison.measured].queries(grown=bool(model.grown))
    uses = np.zeros(size)
    for batch in rescorer.batches(queries):
        counts = batch.infer(rescorer.scores(batch.forest), viterbi=not model.posterior).counts
        uses += feature_totals(batch.forest, counts, size)
    return uses


def _moved_pairs(comparison: Comparison) -> list[list[dict[str, Any]]]:
    """The pairs that gained most and lost most, by their weight times their change in use."""
    data, model = comparison.data, comparison.best_model
    names, index = data.names.features.strings, data.index
    weights = model.weights.array(names)
    before, after = (_feature_uses(comparison, each) for each in (Model.untuned(data), model))
    movement = abs(weights) * (after - before) * (np.sign(weights) == np.sign(after - before))
    movement *= [name.startswith(PAIR) and not name.endswith("~") for name in names]

    def row(feature: int) -> dict[str, Any]:
        source, _, term = names[feature].removeprefix(PAIR).rpartition("~")
        return {
            "source": source,
            "target": index.surfaces[index.terms[term]] if term in index.terms else term,
            "weight": weights[feature],
            "before": before[feature],
            "after": after[feature],
        }

    return [
        [row(f) for f in np.argsort(-signed, kind="stable")[:_PAIRS] if signed[f] > 0]
        for signed in (movement, -movement)
    ]


def _examples(
    comparison: Comparison, shown: System, before: np.ndarray, after: np.ndarray
) -> list[dict[str, Any]]:
    data, split = comparison.data, comparison.splits[comparison.measured]
    untuned = Rescorer(Model.untuned(data), data.index, data.names)
    order = np.argsort(before - after, kind="stable").tolist()
    numbers = [n for n in order[:_WINS] if after[n] >= before[n]]
    numbers += [n for n in order[-_LOSSES:] if after[n] < before[n]]
    return [
        {
            "id": split.ids[number],
            "source": " ".join(split.sentences[number]),
            "translation": untuned.translations(split.query(number, grown=False))[0][0],
            "words": surface_words(shown.outcomes[comparison.measured].queries[number], data.index)[
                :_SHOWN_TERMS
            ],
            "before": before[number],
            "after": after[number],
        }
        for number in numbers
    ]
