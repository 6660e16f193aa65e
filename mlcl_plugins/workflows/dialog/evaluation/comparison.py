"""The report of recipes/compare.sh: the paper's Tables 2, 4 and 5, and our controls."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from mlcl_plugins.dialog.evaluation.intervals import Changes, mean_metrics, relative_changes
from mlcl_plugins.dialog.evaluation.metrics import Statistics
from mlcl_plugins.dialog.evaluation.verdict import cautions, verdict
from mlcl_plugins.dialog.weighting.copying import copying_is_usual
from mlcl_plugins.files.html import write_page
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import write_json
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.evaluation.report_judge import ReportJudge, judge_cautions
from mlcl_plugins.workflows.dialog.evaluation.report_parts import (
    TABLE_TOOLS,
    evenly,
    measure,
    perplexity,
)
from mlcl_plugins.workflows.dialog.evaluation.systems import CONTROLS, NEED_RATINGS, SYSTEMS, TABLES

_Row = tuple[str, dict[str, float] | None]  # a label, and the metrics if the system applies


class _Summary(TypedDict):
    metrics: dict[str, float]  # the mean over seeds
    seeds: list[dict[str, float]]
    against_plain: Changes


def write_comparison(
    run: Path,
    names: Sequence[str],
    *,
    split: str,
    vectors: Path | None,
    judge: ReportJudge | None,
    teacher: str | None,
) -> None:
    """Each name is SYSTEM.SEED or SYSTEM.SEED.mmi, with its responses in RUN/responses."""
    data = DialogFolder(run / "data")
    queries, references = data.raw_text(split, 0), data.raw_text(split, 1)
    responses = {name: read_lines(run / "responses" / f"{name}.txt") for name in names}
    statistics, signature = measure(run, names, data, split, vectors=vectors, judge=judge)

    runs: dict[str, list[Statistics]] = defaultdict(list)  # each system's seeds
    mmi_runs: dict[str, list[Statistics]] = defaultdict(list)
    perplexities = defaultdict(list)
    for name, found in zip(names, statistics, strict=True):
        system = name.partition(".")[0]
        if name.endswith(".mmi"):
            mmi_runs[system].append(found)
        else:
            runs[system].append(found)
            checkpoint = run / name / "checkpoint_best.pt"
            perplexities[system].append(perplexity(checkpoint, data.path, split))
    systems, with_mmi = _summarise(runs, queries), _summarise(mmi_runs, queries)
    for system, values in perplexities.items():
        systems[system]["metrics"]["perplexity"] = float(np.mean(values))
    controls = [name for name in CONTROLS if name in systems and "default" in systems]
    against_controls = {
        name: relative_changes(runs["default"], runs[name], queries) for name in controls
    }
    not_applicable = NEED_RATINGS if np.isnan(data.quality("train")).all() else ()

    about = {
        "split": split,
        "train_pairs": len(data.pairs("train")),
        "queries": len(queries),
        "mmi_queries": max((len(responses[n]) for n in names if n.endswith(".mmi")), default=0),
        "judge": judge and judge.name,
        "judge_kind": judge and judge.kind,
        "teacher": teacher,
        "signature": signature,
        "not_applicable": not_applicable,
    }
    results = {"systems": systems, "mmi": with_mmi, "default_against": against_controls}
    write_json(run / "metrics.json", about | results)

    tables = {title: _rows(systems, keys, not_applicable) for title, keys in TABLES.items()}
    tables["With MMI (Table 2)"] = _rows(with_mmi, list(SYSTEMS), ())
    changes = [
        (SYSTEMS[s].label, systems[s]["against_plain"])
        for s in SYSTEMS
        if s in systems and s != "plain"
    ]
    changes += [
        (f"{SYSTEMS[s].label}, both with MMI", r["against_plain"])
        for s, r in with_mmi.items()
        if r["against_plain"]
    ]
    examples = [s for s in ("s2s", "plain", "eq12", "default") if s in systems]
    ours = systems.get("default")
    warnings, may_copy = list(judge_cautions(judge)), copying_is_usual(data.chat_pairs("train"))
    for system in examples:
        first_seed = responses[f"{system}.1"], runs[system][0]
        warnings += cautions(SYSTEMS[system].label, *first_seed, may_copy=may_copy)
    write_page(
        run / "report.html",
        "comparison.html",
        verdict=verdict(ours["against_plain"], queries, may_copy=may_copy) if ours else None,
        warnings=warnings,
        tables={title: rows for title, rows in tables.items() if len(rows) > 1 or "MMI" in title},
        measured=systems["plain"]["metrics"],
        compared=statistics[0].metrics(),
        changes=changes,
        controls=[(SYSTEMS[name].label, found) for name, found in against_controls.items()],
        names=[SYSTEMS[system].label for system in examples],
        examples=evenly([queries, references, *(responses[f"{s}.1"] for s in examples)], 25),
        **about,
        **TABLE_TOOLS,
    )


def _summarise(runs: dict[str, list[Statistics]], queries: list[str]) -> dict[str, _Summary]:
    compared = set(runs) - {"plain"} if "plain" in runs else set()
    return {
        system: {
            "metrics": mean_metrics(seeds),
            "seeds": [seed.metrics() for seed in seeds],
            "against_plain": relative_changes(seeds, runs["plain"], queries)
            if system in compared
            else {},
        }
        for system, seeds in runs.items()
    }


def _rows(
    results: dict[str, _Summary], systems: Sequence[str], not_applicable: Sequence[str]
) -> list[_Row]:
    rows: list[_Row] = []
    for system in systems:
        if system in results:
            seeds = len(results[system]["seeds"])
            label = SYSTEMS[system].label + (f" ({seeds} seeds)" if seeds > 1 else "")
            rows.append((label, results[system]["metrics"]))
        elif system in not_applicable:
            rows.append((SYSTEMS[system].label, None))
    return rows
