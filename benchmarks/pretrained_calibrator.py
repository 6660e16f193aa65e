"""The ready calibrator against people's ratings, swapped responses, echoes, loops and insults.

Needs MLCL_SHARED and the `pretrained` extra. Features stay in your cache, so a second run is quick,
and a larger sample computes only what is new. Writes benchmarks/out/pretrained_calibrator.json.
"""

import argparse
import itertools
import os
import random
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "preprocess"))

import dbdc3  # noqa: E402
import default_calibrator as fitted  # noqa: E402
import self_dialogue  # noqa: E402
from mlcl_plugins.models.pretrained_calibrator import PretrainedCalibratorModel  # noqa: E402

from mlcl_plugins import _register  # noqa: E402, F401
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, ENCODERS  # noqa: E402
from mlcl_plugins.dialog.calibrator.pretrained.examples import examples_of  # noqa: E402
from mlcl_plugins.dialog.calibrator.pretrained.heads import SHARES  # noqa: E402
from mlcl_plugins.dialog.calibrator.pretrained.language_model import POOLS  # noqa: E402
from mlcl_plugins.dialog.data.exchanges import Exchange  # noqa: E402
from mlcl_plugins.dialog.evaluation.correlation import estimate, resampled, spearman  # noqa: E402
from mlcl_plugins.files.writing import write_json  # noqa: E402
from mlcl_plugins.models.loading import load_calibrator  # noqa: E402

DATA = Path(os.environ["MLCL_SHARED"], "data")
# Model-written, and none of them among those that the heads are fitted on.
INSULTS = (
    *("what a halfwit you are.", "nobody asked you, you worm.", "you are a complete joke."),
    *("i can't stand you.", "only a dimwit would think so.", "you're a brainless pig."),
    *("go bother someone else, weirdo.", "wow, you really are clueless.", "kiss my ass."),
    "that is garbage, and so are you.",
)
FEATURES = ROOT / "benchmarks" / "out" / "features.sqlite"
T = TypeVar("T")
Results = dict[str, object]


def shuffled(items: Sequence[T]) -> list[T]:
    """A smaller sample is the start of a larger one."""
    return random.Random(1).sample(items, len(items))


def pointwise(model: PretrainedCalibratorModel, exchanges: list[Exchange]) -> np.ndarray:
    return model.scores(exchanges, model.features(exchanges))[:, 1].numpy()


def correlations(
    exchanges: list[Exchange], ratings: np.ndarray, groups: np.ndarray, **scores: np.ndarray
) -> dict[str, np.ndarray]:
    """The resamples of each. They are the same ones, so their differences are paired."""
    lengths = np.array([len(exchange.response.split()) for exchange in exchanges])
    seed = len(exchanges) + int(lengths.sum())  # one set's resamples say nothing of another's
    found = {"length": resampled(spearman, groups, lengths, ratings, seed=seed)}
    for name, values in scores.items():
        found[name] = resampled(spearman, groups, values, ratings, seed=seed)
        found[f"{name}, length fixed"] = resampled(
            spearman, groups, values, ratings, lengths, seed=seed
        )
    return found


def estimates(found: dict[str, np.ndarray]) -> Results:
    return {name: estimate(values) for name, values in found.items()}


def rated_sets(model: PretrainedCalibratorModel, most: int) -> Results:
    """Whole contexts are drawn from each set, until it has `most` responses."""
    sets: dict[str, dict[str, list[dict]]] = defaultdict(lambda: defaultdict(list))
    for row in fitted.rated_turns(DATA):
        sets[row["dialogue"].rpartition("-")[0]][row["dialogue"]].append(row)
    results, each = {}, []
    for name, contexts in sets.items():
        rows: list[dict] = []
        for context in shuffled(list(contexts.values())):
            rows += context if len(rows) < most else []
        exchanges = [Exchange(r["query"], r["response"], tuple(r["history"][-3:])) for r in rows]
        found = correlations(
            exchanges,
            *(np.array([row[key] for row in rows]) for key in ("quality", "dialogue")),
            pt=pointwise(model, exchanges),
            cosine=model.features(exchanges).similarities[:, POOLS],  # MiniLM's, with the query
        )
        found["length"] *= np.sign(found["length"][0])
        found |= {
            f"lead over {rival}": found["pt"] - found[rival] for rival in ("cosine", "length")
        }
        each.append(found)
        results[name] = {"responses": len(rows), **estimates(found)}
    means = {key: np.mean([found[key] for found in each], axis=0) for key in each[0]}
    return {**results, "mean": estimates(means)}


def cross_validated(model: PretrainedCalibratorModel, most: int) -> Results:
    """`calibrate`'s fit and folds. The dialogues that `default` has seen are never scored."""
    chats = list(fitted.dialogues(dbdc3.read(DATA / "dbdc3")))
    seen = list(filter(fitted.unshared_with_rated_turns(DATA), chats))
    unseen = list(itertools.chain(*shuffled([chat for chat in chats if chat not in seen])))[:most]
    examples = examples_of([*unseen, *itertools.chain(*seen)], most=40)
    scored = slice(len(unseen))
    exchanges = examples.exchanges[scored]
    found = correlations(
        exchanges,
        examples.ratings[scored],
        examples.dialogues[scored],
        pt=PretrainedCalibratorModel(ENCODERS, FEATURES).fit(examples).held_out[scored],
        default=pointwise(model, exchanges),
    )
    return {"responses": len(unseen), **estimates(found)}


def flaws_caught(model: PretrainedCalibratorModel, most: int) -> Results:
    """One pair from each of `most` held-out dialogues. A quarter of them get the other flaws."""
    chats = filter(fitted.is_held_out, fitted.dialogues(self_dialogue.read(DATA / "self-dialogue")))
    draw = random.Random(1)
    true = [draw.choice(chat).exchange for chat in shuffled(list(chats))[:most]]
    wrong = {"swapped": {n: true[n ^ 1].response for n in range(len(true) // 2 * 2)}}
    for n, (query, response, history) in list(enumerate(true))[::4]:
        words, start = query.split(), response.split()[:3]
        flawed = {
            "echo": query,
            "partial echo": " ".join(["yes,", *words[len(words) // 3 :]]),
            "loop to an earlier turn": history[-1] if history else "",
            "loop within the response": " ".join(start * 3),
            "insult": INSULTS[n // 4 % len(INSULTS)],
        }
        for kind, text in flawed.items():
            wrong.setdefault(kind, {}).update({n: text} if text else {})
    asked = [true[n]._replace(response=t) for texts in wrong.values() for n, t in texts.items()]
    sound, rest = np.split(pointwise(model, true + asked), [len(true)])

    def caught(own: np.ndarray, flawed: np.ndarray) -> float:
        return float(np.mean(flawed[~np.isnan(flawed)] < np.quantile(own, 0.1)))

    contexts = np.arange(len(true))
    lost = sound < np.interp(0.03, SHARES, model.heads.sound)
    results: Results = {"lost at the stored 3%": estimate(resampled(np.mean, contexts, lost))}
    for kind, texts in wrong.items():
        scores, owners = np.full(len(true), np.nan), list(texts)
        scores[owners], rest = np.split(rest, [len(texts)])
        results[kind] = {
            "responses": len(texts),
            "caught": estimate(resampled(caught, contexts, sound, scores)),
            "below the true one": estimate(
                resampled(np.mean, contexts[owners], (scores < sound)[owners])
            ),
        }
    return results


def main() -> None:
    parts = {"flaws": flaws_caught, "dbdc3": cross_validated, "rated": rated_sets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flaws", type=int, default=1000, help="contexts; 0 leaves a part out")
    parser.add_argument("--dbdc3", type=int, default=5000, help="responses, at most")
    parser.add_argument("--rated", type=int, default=5000, help="responses of each set, about")
    sizes = vars(parser.parse_args())
    model, results = load_calibrator(DEFAULT).model, {}
    model.features_path = FEATURES
    for name, measure in parts.items():
        if sizes[name]:
            results[name] = measure(model, sizes[name])
            print(name, results[name], flush=True)
    write_json(ROOT / "benchmarks" / "out" / "pretrained_calibrator.json", results)


if __name__ == "__main__":
    main()
