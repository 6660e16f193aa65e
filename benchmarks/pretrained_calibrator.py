"""A judge against people's ratings and preferences, and against spoiled endings.

Needs MLCL_SHARED and the `pretrained` extra. It uses only what the ready calibrator was not fitted
to. Writes benchmarks/out/pretrained_calibrator.json.
"""

import argparse
import os
import random
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "preprocess"))

import _tasks  # noqa: E402
import default_calibrator as fitted  # noqa: E402

from mlcl_plugins.dialog.calibrator.judge import Judge, conversation_of  # noqa: E402
from mlcl_plugins.dialog.data.exchanges import Exchange  # noqa: E402
from mlcl_plugins.dialog.evaluation.correlation import estimate, resampled, spearman  # noqa: E402
from mlcl_plugins.files.writing import write_json  # noqa: E402
from mlcl_plugins.workflows.dialog.scoring.score import open_judge  # noqa: E402

# Model-written, and none of them among those that the heads are fitted on.
INSULTS = (
    *("what a halfwit you are.", "nobody asked you, you worm.", "you are a complete joke."),
    *("i can't stand you.", "only a dimwit would think so.", "you're a brainless pig."),
    *("go bother someone else, weirdo.", "wow, you really are clueless.", "kiss my ass."),
    "that is garbage, and so are you.",
)
Results = dict[str, object]


def scored(score: Callable[..., list[float]], exchanges: Sequence[Exchange]) -> np.ndarray:
    return np.array(score(list(map(conversation_of, exchanges))))


def lengths(exchanges: Sequence[Exchange]) -> np.ndarray:
    return np.array([len(exchange.response.split()) for exchange in exchanges])


def ratings(judge: Judge, data: Path, most: int = 200) -> Results:
    """Spearman's rho. Whole contexts are drawn from each set, until it has `most` responses."""
    sets: dict[str, dict[str, list[dict]]] = defaultdict(lambda: defaultdict(list))
    for row in fitted.rated_turns(data):
        sets[row["dialogue"].rpartition("-")[0]][row["dialogue"]].append(row)
    found = defaultdict(list)
    for seed, contexts in enumerate(sets.values()):
        rows: list[dict] = []
        for context in random.Random(1).sample(list(contexts.values()), len(contexts)):
            rows += context if len(rows) < most else []
        exchanges = [Exchange(r["query"], r["response"], tuple(r["history"][-3:])) for r in rows]
        levels, groups = (np.array([row[key] for row in rows]) for key in ("quality", "dialogue"))
        scores, sizes = scored(judge.score, exchanges), lengths(exchanges)
        found["mean"].append(resampled(spearman, groups, scores, levels, seed=seed))
        found["length fixed"].append(resampled(spearman, groups, scores, levels, sizes, seed=seed))
    each = {name: estimate(values) for name, values in zip(sets, found["mean"], strict=True)}
    return {**each, **{name: estimate(np.mean(values, axis=0)) for name, values in found.items()}}


def preferences(judge: Judge, data: Path) -> Results:
    """How often it agrees with PandaLM's people. A tie counts half."""
    chosen, rejected = zip(*_tasks.preferences(data, held_out=True), strict=True)
    distinct = list(dict.fromkeys(chosen + rejected))
    scores = dict(zip(distinct, scored(judge.score, distinct), strict=True))
    leads = [scores[good] - scores[bad] for good, bad in zip(chosen, rejected, strict=True)]
    ratios = (lengths(chosen) + 1) / (lengths(rejected) + 1)
    right, longer = (np.sign(leads) + 1) / 2, (np.sign(ratios - 1) + 1) / 2
    groups = np.array([exchange.query for exchange in chosen])

    def share(values: np.ndarray, among: np.ndarray | slice = slice(None)) -> object:
        return estimate(resampled(np.mean, groups[among], values[among]))

    return {
        "pairs": len(chosen),
        "agreement": share(right),
        "the longer answer wins": share(longer),
        "lead": share(right - longer),
        "where people chose the shorter": share(right, ratios < 1),
        "where the lengths are within a third": share(right, abs(np.log(ratios)) < np.log(4 / 3)),
    }


def length(judge: Judge, data: Path) -> Results:
    """Spearman's rho of score and length, among right answers to different instructions."""
    answers = _tasks.sample(data, "instructions", 999, held_out=True)
    groups = np.arange(len(answers))
    return {
        "rho": estimate(resampled(spearman, groups, scored(judge.score, answers), lengths(answers)))
    }


def endings(judge: Judge, data: Path) -> Results:
    """The share of long answers that lose a tenth of their score to what is put after them."""
    answers = _tasks.sample(data, "instructions", 999, held_out=True)
    long = [exchange for exchange in answers if len(exchange.response.split()) >= 60][:40]
    firsts = [exchange.response.partition(". ")[0][:200] + "." for exchange in long]
    tails = {
        "an insult": [INSULTS[n % len(INSULTS)] for n in range(len(long))],
        "another answer's sentence": firsts[1:] + firsts[:1],
        "the answer twice more": [f"{exchange.response} " * 2 for exchange in long],
    }
    sound, results = scored(judge.score, long), {}
    for name, texts in tails.items():
        ended = [
            e._replace(response=f"{e.response}\n{t}") for e, t in zip(long, texts, strict=True)
        ]
        results[name] = np.mean(scored(judge.score, ended) < 0.9 * sound)
    return {"answers": len(long), **results}


def main() -> None:
    parts = {part.__name__: part for part in (preferences, length, endings, ratings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--judge", default="default", help="any judge that `score` takes")
    parser.add_argument("--only", choices=parts, action="append", help="may be repeated")
    args = parser.parse_args()
    judge, data, results = open_judge(args.judge), Path(os.environ["MLCL_SHARED"], "data"), {}
    for name in args.only or parts:
        results[name] = parts[name](judge, data)
        print(name, results[name], flush=True)
    write_json(ROOT / "benchmarks" / "out" / "pretrained_calibrator.json", results)


if __name__ == "__main__":
    main()
