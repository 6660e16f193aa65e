"""The calibrator against people's ratings.

Needs MLCL_SHARED.
Writes benchmarks/out/calibrator.json. With `valid`, scores the validation pairs instead.
"""

import functools
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from dialog import ROOT, SIDES, run
from scipy.sparse import hstack
from scipy.stats import bootstrap, spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from mlcl_plugins.api import Calibrator
from mlcl_plugins.dialog.data.pairs import PAIR_COLUMNS, open_pairs
from mlcl_plugins.files.tables import tsv_line
from mlcl_plugins.files.writing import write_json, write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder

EPOCHS, BATCH = 3, 64  # as in the recipe
Rows = list[dict[str, str]]


def shared(name: str) -> Path:
    return Path(os.environ["MLCL_SHARED"], "data", name)


def convert(work: Path, corpus: str, *options: object) -> Rows:
    script = ROOT / "preprocess" / f"{corpus.replace('-', '_')}.py"
    run(sys.executable, script, "--source", shared(corpus), *options, "--out", work / "all.tsv")
    return [row.cells for row in open_pairs(work / "all.tsv")]


def write_table(path: Path, rows: Rows) -> Path:
    write_lines(path, map(tsv_line, [PAIR_COLUMNS, *(row.values() for row in rows)]))
    return path


def prepare(table: Path, data: Path, *options: object) -> DialogFolder:
    run("mlcl", "dialog", "prepare", table, "--out", data, *options)
    prefixes = [word for s in ("train", "valid", "test") for word in (f"--{s}pref", data / s)]
    run("fairseq-preprocess", *SIDES, "--nwordssrc", 5000, *prefixes, "--destdir", data)
    return DialogFolder(data)


def train_tiny(data: DialogFolder, save: Path, *options: object) -> Path:
    """The tiny preset's calibrator."""
    updates = EPOCHS * -(-len(data.pairs("train")) // BATCH)
    run(
        *("fairseq-train", data.path, "--user-dir", "mlcl_plugins"),
        *("--task", "rank_calibration", "--arch", "rank_calibrator"),
        *("--criterion", "multi_level_contrastive", "--embed-dim", 64, "--filters", 32),
        *("--optimizer", "adam", "--adam-betas", "(0.9, 0.98)", "--lr", 0.002),
        *("--lr-scheduler", "polynomial_decay", "--total-num-update", updates),
        *("--max-update", updates, "--batch-size", BATCH, "--num-workers", 0),
        *("--no-epoch-checkpoints", "--save-dir", save, *options),
    )
    return save / "checkpoint_best.pt"


def calibrators(data: DialogFolder) -> Iterator[tuple[str, Path]]:
    """Alone, and with word vectors."""
    work = data.path.parent
    vectors = ("--word-vectors", shared("vectors") / "en.vec.gz")
    for name, options in {"alone": (), "vectors": vectors}.items():
        yield name, train_tiny(data, work / name, *options)


def rated(data: DialogFolder, split: str) -> tuple[list[str], list[str], np.ndarray]:
    quality = data.quality(split)
    rows = np.flatnonzero(~np.isnan(quality))
    queries, responses = data.raw_text(split, 0), data.raw_text(split, 1)
    return [queries[row] for row in rows], [responses[row] for row in rows], quality[rows]


def ridge_predictions(data: DialogFolder, split: str) -> np.ndarray:
    """TF-IDF of each side's words and bigrams; the penalty is chosen on the validation pairs."""
    parts = {name: rated(data, name) for name in ("train", "valid", split)}
    make = functools.partial(TfidfVectorizer, ngram_range=(1, 2), token_pattern=r"\w+|[^\w\s]")
    sides = [make(sublinear_tf=True).fit(texts) for texts in parts["train"][:2]]
    features = {
        name: hstack([sides[0].transform(part[0]), sides[1].transform(part[1])]).tocsr()
        for name, part in parts.items()
    }
    fits = [Ridge(alpha).fit(features["train"], parts["train"][2]) for alpha in (0.3, 1, 3, 10, 30)]
    best = max(fits, key=lambda fit: fit.score(features["valid"], parts["valid"][2]))
    return best.predict(features[split])


def agreement(predicted: np.ndarray, ridge: np.ndarray, truth: np.ndarray) -> dict:
    """Spearman's rho, and the 95% interval over pairs of its lead over ridge regression."""

    def lead(ours: np.ndarray, theirs: np.ndarray, ratings: np.ndarray) -> float:
        return spearmanr(ours, ratings).statistic - spearmanr(theirs, ratings).statistic

    interval = bootstrap(
        (predicted, ridge, truth), lead, n_resamples=500, paired=True, method="percentile", rng=1
    ).confidence_interval
    return {"spearman": spearmanr(predicted, truth).statistic, "lead": list(interval)}


def against_ratings(work: Path, rows: Rows, *, valid_size: int, split: str) -> dict:
    """Every third dialogue is the test set."""
    held = set(list(dict.fromkeys(row["dialogue"] for row in rows))[::3])
    test = write_table(work / "test.tsv", [row for row in rows if row["dialogue"] in held])
    rest = write_table(work / "rest.tsv", [row for row in rows if row["dialogue"] not in held])
    data = prepare(rest, work / "data", "--test", test, "--valid-size", valid_size)
    queries, responses, truth = rated(data, split)
    ridge = ridge_predictions(data, split)
    found = {
        "training pairs": len(data.pairs("train")),
        "scored pairs": len(truth),
        "length": spearmanr([len(text.split()) for text in responses], truth).statistic,
        "ridge": spearmanr(ridge, truth).statistic,
    }
    for name, checkpoint in calibrators(data):
        scores = Calibrator(checkpoint).score(zip(queries, responses, strict=True))
        for column in ("pt", "predicted"):
            values = np.array([getattr(score, column) for score in scores])
            found[f"{name} {column}"] = agreement(values, ridge, truth)
    return found


def main() -> None:
    split = "valid" if "valid" in sys.argv[1:] else "test"
    corpora = {"dbdc3": (700, ()), "topical-chat": (3000, ("--max-pairs", 24_000))}
    results = {}
    for corpus, (size, options) in corpora.items():
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            rows = convert(work, corpus, *options)
            results[corpus] = against_ratings(work, rows, valid_size=size, split=split)
        print(corpus, results[corpus], flush=True)
    write_json(ROOT / "benchmarks" / "out" / "calibrator.json", results)


if __name__ == "__main__":
    main()
