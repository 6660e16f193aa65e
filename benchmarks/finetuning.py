"""Calibrated against plain fine-tuning of a pretrained model, judged by whether answers are right.

Each experiment is a run of `mlcl recipe compare`, in WORK. A rerun goes on where it stopped.
"""

import argparse
import csv
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import finetuning_data
import numpy as np
import sacrebleu
from checkers import facts_of, missed_facts, missed_values
from tabulate import tabulate

from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.dialog.evaluation.metrics import LABELS, shown
from mlcl_plugins.files.reading import read_json, read_lines

CHECKERS = Path(__file__).resolve().with_name("checkers.py")
_RESAMPLES = 2000


class Experiment(NamedTuple):
    task: str  # a function of finetuning_data
    options: str  # of the recipe
    run: str = "run"


_ONE_SEED = "--systems default --seeds 1"
_QUICK = "-- --top-layers 8"
EXPERIMENTS = {
    "e2e": Experiment("e2e", _ONE_SEED),
    "e2e-teacher": Experiment("e2e", f"{_ONE_SEED} --teacher {CHECKERS}:e2e_teacher", "taught"),
    "e2e-controls": Experiment("e2e", "--systems default,filtered,rarity --seeds 1"),
    "sgd": Experiment("sgd", f"{_ONE_SEED} {_QUICK}"),
    "instructions": Experiment("instructions", f"{_ONE_SEED} {_QUICK}"),
    "small-talk": Experiment(
        "small_talk", f"--systems default,pairs --seeds 1 --judge intfloat/e5-small-v2 {_QUICK}"
    ),
}


class Tested(NamedTuple):
    """A finished experiment."""

    data: Path  # the public corpora
    run: Path
    split: str
    answers: dict[str, list[list[str]]]  # by system, and then by seed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="has e2e, sgd, self-instruct and self-dialogue")
    parser.add_argument("work", type=Path, help="a folder for the splits and the runs")
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(EXPERIMENTS)}")
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    if unknown := set(args.names) - set(EXPERIMENTS):
        parser.error(f"{', '.join(sorted(unknown))}: no such experiment")

    for name in args.names or EXPERIMENTS:
        experiment = EXPERIMENTS[name]
        folder = args.work / experiment.task
        if not (folder / "test.jsonl").exists():
            getattr(finetuning_data, experiment.task)(args.data, folder)
        run = folder / experiment.run
        command = ["mlcl", "recipe", "compare", folder / "train.jsonl", run, "--mmi", "none"]
        command += ["--valid", folder / "valid.jsonl", "--test", folder / "test.jsonl"]
        command += ["--pretrained", args.model, "--split", args.split, *experiment.options.split()]
        subprocess.run(command, check=True)
        rows = list(MEASURES[experiment.task](Tested(args.data, run, args.split, _answers(run))))
        print(
            f"\n{name}, {args.split}\n\n{tabulate(rows, 'keys', 'github', disable_numparse=True)}"
        )


def e2e(tested: Tested) -> Iterator[dict[str, str]]:
    """BLEU is against all that people wrote for the same facts."""
    queries, written = read_lines(tested.run / f"data/{tested.split}.raw.query"), defaultdict(list)
    for row in csv.DictReader(read_lines(next(tested.data.glob("e2e/*/devel-fixed*")))):
        written[row["orig_mr"]].append(row["ref"])
    most = max(len(written[query]) for query in queries)
    references = list(zip(*([*written[q], *[None] * most][:most] for q in queries), strict=True))
    sizes = [len(facts_of(query)) for query in queries]
    yield from _missed(tested, lambda n, a: len(missed_facts(queries[n], a)), sizes, references)


def sgd(tested: Tested) -> Iterator[dict[str, str]]:
    chats = finetuning_data.records(tested.run.parent / f"{tested.split}.jsonl")
    messages = (message for chat in chats for message in chat["messages"])
    by_text = {m["content"]: m["must_state"] for m in messages if "must_state" in m}
    references = [pair.response for pair in exact_pairs(tested.run / "data", tested.split)]
    values = [by_text[text] for text in references]
    sizes = list(map(len, values))
    yield from _missed(tested, lambda n, a: len(missed_values(values[n], a)), sizes, [references])


def instructions(tested: Tested) -> Iterator[dict[str, str]]:
    """No program can check these, so chrF against the answer that a person wrote stands in."""
    references = read_lines(tested.run / f"data/{tested.split}.raw.response")

    def chrf(seeds: list[list[str]]) -> np.ndarray:
        pairs = (zip(answers, references, strict=True) for answers in seeds)
        return np.mean([[sacrebleu.sentence_chrf(a, [r]).score for a, r in p] for p in pairs], 0)

    plain = chrf(tested.answers["plain"])
    for system, seeds in tested.answers.items():
        scores = chrf(seeds)
        row = {"": system, "chrF": f"{scores.mean():.1f}", "Over plain": _ratio(scores, plain)}
        yield row | _reported(tested, system, "length", "loop")


def small_talk(tested: Tested) -> Iterator[dict[str, str]]:
    """The report has their intervals."""
    for system in tested.answers:
        keys = "bleu1", "dist2", "length", "echo", "relevance_no_echo"
        yield {"": system} | _reported(tested, system, *keys)


MEASURES = {measure.__name__: measure for measure in (e2e, sgd, instructions, small_talk)}


def _missed(
    tested: Tested, count: Callable[[int, str], int], sizes: list[int], references: Sequence
) -> Iterator[dict[str, str]]:
    """`count` gives how many of its `sizes` facts the answer to a query misses."""
    missed = {
        system: np.array([[count(*each) for each in enumerate(answers)] for answers in seeds])
        for system, seeds in tested.answers.items()
    }
    for system, seeds in tested.answers.items():
        bleu = np.mean([sacrebleu.corpus_bleu(answers, references).score for answers in seeds])
        shares = missed[system].sum(1) / sum(sizes)
        yield {
            "": system,
            "Missed": f"{shares.mean():.1%}",
            "By seed": ", ".join(f"{share:.1%}" for share in shares),
            "Over plain": _ratio(missed[system].mean(0), missed["plain"].mean(0)),
            "BLEU": f"{bleu:.1f}",
        } | _reported(tested, system, "length")


def _ratio(values: np.ndarray, plain: np.ndarray) -> str:
    """With its 95% interval, from resampling the queries."""
    rows = np.random.default_rng(0).integers(len(plain), size=(_RESAMPLES, len(plain)))
    low, high = np.percentile(values[rows].sum(1) / plain[rows].sum(1), [2.5, 97.5])
    return f"{values.sum() / plain.sum():.2f} ({low:.2f} to {high:.2f})"


def _reported(tested: Tested, system: str, *keys: str) -> dict[str, str]:
    metrics = read_json(tested.run / "metrics.json")["systems"][system]["metrics"]
    return {LABELS[key]: shown(key, metrics[key]) for key in keys}


def _answers(run: Path) -> dict[str, list[list[str]]]:
    systems = read_json(run / "metrics.json")["systems"]
    return {
        system: [
            read_lines(run / f"responses/{system}.{n + 1}.txt") for n in range(len(found["seeds"]))
        ]
        for system, found in systems.items()
    }


if __name__ == "__main__":
    main()
