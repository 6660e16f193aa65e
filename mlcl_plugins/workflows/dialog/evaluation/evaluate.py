"""The automatic metrics of responses, in files or in lists."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tabulate import tabulate

from mlcl_plugins.dialog.evaluation.metrics import Evaluator, columns_of, shown
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import PathLike, read_parallel, require_equal_counts


class Evaluation(NamedTuple):
    systems: dict[str, dict[str, float]]
    signature: str

    def record(self) -> dict[str, dict[str, float | str]]:
        return {
            name: {**metrics, "signature": self.signature} for name, metrics in self.systems.items()
        }

    def text(self) -> str:
        columns = columns_of(next(iter(self.systems.values())))
        rows = [
            [name, *(shown(key, metrics[key]) for key in columns)]
            for name, metrics in self.systems.items()
        ]
        table = tabulate(
            rows,
            ["", *columns.values()],
            tablefmt="plain",
            disable_numparse=True,
            colalign=["left", *["right"] * len(columns)],
        )
        return f"{table}\n{self.signature}"


def evaluate_files(
    hypotheses: Sequence[str],
    references: Sequence[str],
    *,
    queries: PathLike | None,
    vectors: PathLike | None,
    lang: str | None,
) -> Evaluation:
    """Each file of `hypotheses` is a system, named as it was given."""
    files = read_parallel(*hypotheses, *references, *([queries] if queries else []))
    asked = files.pop() if queries else None
    if not files[0]:
        raise InputError(f"{hypotheses[0]} is empty. Give one response on each line.")
    systems = dict(zip(hypotheses, files, strict=False))
    return _evaluate(systems, files[len(hypotheses) :], queries=asked, vectors=vectors, lang=lang)


def evaluate_responses(
    responses: Sequence[str],
    *references: Sequence[str],
    queries: Sequence[str] | None = None,
    vectors: PathLike | None = None,
    lang: str | None = None,
) -> dict[str, float]:
    """The metrics of `mlcl dialog evaluate`. Every list matches `responses` line for line."""
    if any(isinstance(texts, str) for texts in (responses, queries, *references)):
        raise TypeError("give lists of texts, not single strings")
    if not (responses and references):
        raise InputError("there is nothing to score. Give responses and a list of references.")
    lists = {"responses": responses} | {f"references {n}": r for n, r in enumerate(references, 1)}
    if queries is not None:
        lists["queries"] = queries
    require_equal_counts({name: len(texts) for name, texts in lists.items()})
    evaluation = _evaluate(
        {"responses": responses}, references, queries=queries, vectors=vectors, lang=lang
    )
    return evaluation.systems["responses"]


def _evaluate(
    systems: Mapping[str, Sequence[str]],
    references: Sequence[Sequence[str]],
    *,
    queries: Sequence[str] | None,
    vectors: PathLike | None,
    lang: str | None,
) -> Evaluation:
    evaluator = Evaluator(references, lang=lang)
    statistics = evaluator.statistics(list(systems.values()), queries=queries, vectors=vectors)
    metrics = {name: found.metrics() for name, found in zip(systems, statistics, strict=True)}
    return Evaluation(metrics, evaluator.signature(vectors))
