"""Which words the CNN calibrator rewards: alone, with --partial-echoes, and taught by `default`.

Needs MLCL_SHARED and the `pretrained` extra. Writes benchmarks/out/taught_calibrator.json.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from dialog import ROOT, run
from dialog_calibrator import convert, prepare, train_tiny

from mlcl_plugins.dialog.calibrator.echo_negatives import RareWords
from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import EOS, Ragged
from mlcl_plugins.dialog.evaluation.correlation import Estimate, estimate, resampled
from mlcl_plugins.files.writing import write_json
from mlcl_plugins.models.loading import load_calibrator
from mlcl_plugins.tasks.dialog_folder import DialogFolder

Contest = tuple[np.ndarray, np.ndarray, np.ndarray]  # a query, and two responses


def contests(data: DialogFolder, split: str) -> dict[str, list[Contest]]:
    """The word tests put one rare word in another query's response, against an unrelated word."""
    rare_words = RareWords(data.pairs("train").responses.counts(len(data.response_symbols)))
    pairs, random = data.pairs(split), np.random.default_rng(1)
    found = defaultdict(list)
    for row, (other, third) in enumerate(random.integers(len(pairs), size=(len(pairs), 2))):
        query, true, swapped = pairs.queries[row], pairs.responses[row], pairs.responses[other]
        echo = np.array([*swapped[:1], *query[len(query) // 3 : -1], EOS])
        found["true above swapped"].append((query, true, swapped))
        found["true above a partial echo"].append((query, true, echo))
        if not rare_words.shared(query, np.append(true, swapped)):
            found["true above swapped, no shared word"].append((query, true, swapped))
        asked, own, unrelated = (
            rare_words.shared(s, s) for s in (query, true, pairs.responses[third])
        )
        new = [word for word in own if word not in asked]
        for name, words in {"a shared word": asked, "a fitting new word": new}.items():
            if words and unrelated:
                with_word, control = (
                    rare_words.grafted(swapped, [random.choice(among)], np.random.default_rng(row))
                    for among in (words, unrelated)
                )
                found[name].append((query, with_word, control))
    return found


@torch.no_grad()
def outcome(checkpoint: Path, held: dict[str, list[Contest]]) -> dict[str, dict[str, Estimate]]:
    """How often the first response wins on `predicted`, and its mean lead."""
    network, results = load_calibrator(checkpoint).model.calibrator, {}
    for name, rows in held.items():
        queries, *sides = (padded(Ragged.of(side)) for side in zip(*rows, strict=True))
        encoded, owners = network.encode_queries(queries), torch.arange(len(rows))
        first, second = (network(encoded, owners, side).sigmoid().mean(1) for side in sides)
        lead = (first - second).numpy()
        results[name] = {
            key: estimate(resampled(np.mean, owners.numpy(), values))
            for key, values in {"wins": (np.sign(lead) + 1) / 2, "lead": lead}.items()
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=20_000)
    parser.add_argument("--teacher-pairs", type=int, default=10_000)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    args = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        convert(work, "self-dialogue", "--max-words", 20, "--max-pairs", args.pairs)
        data = prepare(work / "all.tsv", work / "data")
        teaching = ("--calibrator", "default", "--max-pairs", args.teacher_pairs)
        run("mlcl", "dialog", "teach", data.path, *teaching, "--out", work / "lesson")
        taught = ("--partial-echoes", "--teacher-path", work / "lesson")
        for name, options in {"alone": (), "echoes": taught[:1], "taught": taught}.items():
            checkpoint = train_tiny(data, work / name, *options)
            results[name] = outcome(checkpoint, contests(data, args.split))
            print(name, results[name], flush=True)
    write_json(ROOT / "benchmarks" / "out" / "taught_calibrator.json", results)


if __name__ == "__main__":
    main()
