"""The calibrator against people's ratings, and how many swapped responses `filter` catches.

Needs MLCL_SHARED, and the `pretrained` extra (which brings scikit-learn for the baseline).
Writes benchmarks/out/calibrator.json. With `valid`, scores the validation pairs instead.
"""

import functools
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from dialog import ROOT, SIDES, run
from scipy.sparse import hstack
from scipy.stats import spearmanr
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge

from mlcl_plugins.api import Calibrator
from mlcl_plugins.dialog._encoder import SentenceEncoder
from mlcl_plugins.dialog._pairs import PAIR_COLUMNS, open_pairs
from mlcl_plugins.dialog._teacher import teach
from mlcl_plugins.tasks._dialog_folder import DialogFolder
from mlcl_plugins.text._tables import tsv_line
from mlcl_plugins.text._writing import write_json, write_lines

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
FOLDS = 3
UPDATES = 500
Rows = list[dict[str, str]]


class CachedEncoder:
    def __init__(self) -> None:
        self._encode = SentenceEncoder(TEACHER)
        self._known: dict[str, np.ndarray] = {}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in texts if text not in self._known]:
            self._known.update(zip(new, self._encode(new), strict=True))
        return np.stack([self._known[text] for text in texts])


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


def train(data: Path, save: Path, *options: object) -> Path:
    run(
        *("fairseq-train", data, "--user-dir", "mlcl_plugins", "--task", "rank_calibration"),
        *("--arch", "rank_calibrator", "--criterion", "multi_level_contrastive"),
        *("--embed-dim", 64, "--filters", 32, "--optimizer", "adam", "--lr", 0.002),
        *("--lr-scheduler", "polynomial_decay", "--total-num-update", UPDATES),
        *("--max-update", UPDATES, "--batch-size", 64, "--num-workers", 0),
        *("--no-epoch-checkpoints", "--save-dir", save, *options),
    )
    return save / "checkpoint_best.pt"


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


def against_ratings(
    work: Path, rows: Rows, encode: CachedEncoder, *, folds: int, split: str
) -> dict:
    """Hold out a third of the dialogues, for the first `folds` thirds; mean Spearman."""
    third = {name: n % FOLDS for n, name in enumerate(dict.fromkeys(r["dialogue"] for r in rows))}
    found = defaultdict(list)
    for fold in range(folds):
        here = Path(tempfile.mkdtemp(dir=work))
        test = write_table(here / "test.tsv", [r for r in rows if third[r["dialogue"]] == fold])
        rest = write_table(here / "rest.tsv", [r for r in rows if third[r["dialogue"]] != fold])
        data = prepare(rest, here / "data", "--test", test)
        texts = (data.raw_text("train", 0), data.raw_text("train", 1))
        pairs, quality = data.pairs("train"), data.quality("train")
        teach(here / "teacher", encode, texts=texts, pairs=pairs, quality=quality, name=TEACHER)

        queries, responses, truth = rated(data, split)
        predictions = {"length": [len(text.split()) for text in responses]}
        predictions["ridge"] = ridge_predictions(data, split).tolist()
        vectors = ("--word-vectors", shared("vectors") / "en.vec.gz")
        variants = {
            "cnn": (),
            "vectors": vectors,
            "teacher": (*vectors, "--teacher-path", here / "teacher"),
        }
        for name, options in variants.items():
            calibrator = Calibrator(train(data.path, here / f"{name}-model", *options))
            scores = calibrator.score(zip(queries, responses, strict=True))
            for column in ("pt", "predicted"):
                predictions[f"{name} {column}"] = [getattr(score, column) for score in scores]
        for name, values in predictions.items():
            found[name].append(float(spearmanr(values, truth).statistic))
        found["training pairs"].append(len(pairs))
        found["scored pairs"].append(len(truth))
    return {name: float(np.mean(values)) for name, values in found.items()}


def swapped_caught(work: Path) -> dict:
    rows = convert(work, "self-dialogue", "--max-words", 20, "--max-pairs", 20_000)
    chosen = np.random.default_rng(1).permutation(len(rows))[: len(rows) // 10]
    responses = [rows[row]["response"] for row in np.roll(chosen, 1)]
    for row, response in zip(chosen, responses, strict=True):
        rows[row]["response"] = response
    swapped = {(rows[row]["query"], rows[row]["response"]) for row in chosen}
    table = write_table(work / "swapped.tsv", rows)
    calibrator = train(prepare(table, work / "swapped").path, work / "filter")
    caught = {}
    for keep in (0.9, 0.8):
        outputs = ("--out", work / "kept.tsv", "--rejected", work / "rejected.tsv")
        run("mlcl", "dialog", "filter", calibrator, table, "--keep", keep, *outputs)
        rejected = {(r.cells["query"], r.cells["response"]) for r in open_pairs(outputs[3])}
        caught[f"keep {keep}"] = len(swapped & rejected) / len(swapped)
    return caught


def main() -> None:
    split = "valid" if "valid" in sys.argv[1:] else "test"
    with tempfile.TemporaryDirectory() as folder:
        work, encode, results = Path(folder), CachedEncoder(), {}
        corpora = {"dbdc3": ((), FOLDS), "topical-chat": (("--max-pairs", 12_000), 1)}
        for corpus, (options, folds) in corpora.items():
            rows = convert(work, corpus, *options)
            results[corpus] = against_ratings(work, rows, encode, folds=folds, split=split)
            print(corpus, results[corpus], flush=True)
        results["swapped"] = swapped_caught(work)
        print("swapped", results["swapped"])
    write_json(ROOT / "benchmarks" / "out" / "calibrator.json", results)


if __name__ == "__main__":
    main()
