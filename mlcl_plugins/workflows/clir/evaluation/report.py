"""Choose a setting on dev, and write its runs, its model, the metrics and the page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mlcl_plugins.clir.search.runs import DEPTH
from mlcl_plugins.clir.serving.finders import OwnIndex
from mlcl_plugins.clir.serving.translation import Translations
from mlcl_plugins.clir.serving.weighting import Translation
from mlcl_plugins.clir.translators.glossary import read_glossary
from mlcl_plugins.clir.tuning.data import PreparedData
from mlcl_plugins.clir.tuning.model import BASELINE, POSTERIOR
from mlcl_plugins.files.staging import work_folder
from mlcl_plugins.files.writing import (
    RUN_KIND,
    claim_folder,
    kind_of,
    require_own_folder,
    write_json,
    write_lines,
)
from mlcl_plugins.workflows.clir.evaluation.chosen_model import write_chosen_model
from mlcl_plugins.workflows.clir.evaluation.comparison import ORACLE, Comparison
from mlcl_plugins.workflows.clir.evaluation.evaluate import table
from mlcl_plugins.workflows.clir.evaluation.report_page import write_report_page
from mlcl_plugins.workflows.clir.search.loading import protect_data
from mlcl_plugins.workflows.clir.search.search import announce_empty, trec_lines

OUTPUTS = (
    "baseline.trec",
    "tuned.trec",
    "tuned.dev.trec",
    "model.pt",
    "metrics.json",
    "report.html",
)

_KIND = "retrieval reports"


def write_report(
    data: Path,
    checkpoints: Sequence[Path],
    out: Path,
    glossary: Path | None = None,
    documents: Path | None = None,
) -> dict[str, Any]:
    """Write OUTPUTS into a folder of their own or a recipe's, and return the metrics.

    With `documents`, the page shows hits by their titles.
    """
    protect_data([out / name for name in OUTPUTS], data, [*checkpoints, glossary])
    kind = RUN_KIND if kind_of(out) == RUN_KIND else _KIND
    require_own_folder(out, kind=kind)
    comparison = Comparison(
        PreparedData(data), _named(checkpoints), read_glossary(glossary) if glossary else ()
    )
    claim_folder(out, kind=kind)
    with work_folder(out / "report.html", "lock"):  # or two reports would mix their files
        _write_runs(comparison, out)
        write_chosen_model(comparison, out / "model.pt")
        metrics = comparison.metrics()
        write_json(out / "metrics.json", metrics)
        write_report_page(out / "report.html", comparison, metrics, documents)
    return metrics


def summary(metrics: dict[str, Any], out: Path) -> str:
    """What `write_report` found, for the terminal."""
    rows = {
        name: {"dev map": system["dev"]["map"]} | system[metrics["measured_on"]]
        for name, system in metrics["systems"].items()
    }
    lines = [table(rows)]
    if metrics["measured_on"] in metrics["model_labelled"]:
        lines.insert(
            0, "Whether search got better is not known, since no test query has people's labels."
        )
    if marked := [split for split in metrics["model_labelled"] if split != "train"]:
        lines.append(f"The {' and '.join(marked)} figures rest on a model's labels, not people's.")
    return "\n".join([*lines, f"Chosen on dev: {metrics['chosen']}. See {out / 'report.html'}."])


def _named(checkpoints: Sequence[Path]) -> dict[str, str]:
    """By folder or file name, or by whole paths where those would be mistaken."""
    names = [p.parent.name if p.name == "checkpoint_best.pt" else p.stem for p in checkpoints]
    if len(set(names)) < len(names) or set(names) & {BASELINE, POSTERIOR, ORACLE, ""}:
        names = [str(path.absolute()) for path in checkpoints]
    return dict(zip(names, map(str, checkpoints), strict=True))


def _write_runs(comparison: Comparison, out: Path) -> None:
    drop = comparison.data.drop_self_matches
    for name, system, split in (
        ("baseline.trec", comparison.baseline, comparison.searched),
        ("tuned.trec", comparison.chosen, comparison.searched),
        ("tuned.dev.trec", comparison.chosen, "dev"),
    ):
        index = comparison.data.index.scored_by(system.scoring)
        translated = (Translation(index, query) for query in system.outcomes[split].queries)
        queries: Translations = zip(comparison.splits[split].ids, translated, strict=True)
        if name == "tuned.trec":
            queries = announce_empty(queries)
        lines = trec_lines(OwnIndex(index, None), queries, DEPTH, drop_self_matches=drop)
        write_lines(out / name, lines)
