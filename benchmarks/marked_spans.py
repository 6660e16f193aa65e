"""How well low scores of words find the spans that people marked as faulty.

The answers and marks are those of Fine-Grained RLHF (Wu et al. 2023, Apache-2.0). A word's context
is the question, without the passages.
"""

import argparse
import re
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.stats import mannwhitneyu

from mlcl_plugins.dialog.data.turns import ChatPair, alternating
from mlcl_plugins.dialog.generator.pretrained.loading import load_causal_lm, load_codec
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.weighting.context import context_scores, token_gains, word_gains
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.text.devices import dtype_for
from mlcl_plugins.text.pretrained import Pretrained

WORD = re.compile(r"\w+|\S")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="dev_feedback.json")
    parser.add_argument("--answers", type=int, default=100)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    rows, base, dtype = read_json(args.file), Pretrained.find(args.model), dtype_for("auto")
    counts = Counter(word for row in rows for word in words_of(row["prediction 1"]))
    rows = rows[: args.answers]
    network = ChatNetwork(load_causal_lm(base, dtype), load_codec(base), dtype).eval()
    pairs = [ChatPair(alternating([row["question"]]), row["prediction 1"]) for row in rows]
    examples = list(map(network.codec.example, pairs))

    gain, rarity, earliness, is_marked = [], [], [], []
    found = zip(rows, pairs, examples, token_gains(network, examples), strict=True)
    for row, pair, example, by_token in found:
        words = words_of(pair.response)
        ends = np.array([word.end() for word in WORD.finditer(pair.response)])
        gain += list(context_scores(word_gains(by_token, example.spans, ends), words, [])[:-1])
        rarity += [-counts[word] for word in words]
        earliness += [-place for place in range(len(words))]
        errors = row["feedback"]["errors"]
        is_marked += [any(e["start"] < end <= e["end"] for e in errors) for end in ends]
    marked = np.array(is_marked)
    print(f"{marked.sum():,} of {len(marked):,} words are marked")
    for name, values in {"gain": gain, "rarity": rarity, "earliness": earliness}.items():
        scores = np.array(values)
        wins = mannwhitneyu(scores[~marked], scores[marked]).statistic
        print(f"{name}: AUC {wins / marked.sum() / (~marked).sum():.3f}")


def words_of(text: str) -> list[str]:
    return [word.casefold() for word in WORD.findall(text)]


if __name__ == "__main__":
    main()
