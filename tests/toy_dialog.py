"""A model-written toy corpus, and the options that train on it in a second or two."""

import itertools

import numpy as np
from commands import fairseq, mlcl

TOPICS = ["tea", "jazz", "chess", "snow", "cats", "maps", "boats", "soup", "poems", "trains"]
ASKS = ["do you like {}", "tell me about {}", "what of {}", "any news on {}", "is it {}", "so, {}"]
TAILS = ["?", " today?", " now?", " then?", " at all?"]
ANSWERS = ["{} is great", "i love {} a lot", "i don't know", "well, {} can be fun"]

SIZES = ["--arch", "rc_ki_lstm_tiny", "--embed-dim", 16, "--hidden-dim", 16, "--num-keywords", 8]
TRANSFORMER = [
    *("--arch", "transformer", "--encoder-layers", 1, "--decoder-layers", 1),
    *("--encoder-embed-dim", 16, "--decoder-embed-dim", 16),
    *("--encoder-ffn-embed-dim", 16, "--decoder-ffn-embed-dim", 16),
    *("--encoder-attention-heads", 2, "--decoder-attention-heads", 2),
]
GENERATOR = ["--task", "contrastive_dialog", "--criterion", "token_calibrated_nll"]
CALIBRATOR = [
    *("--task", "rank_calibration", "--arch", "rank_calibrator"),
    *("--criterion", "multi_level_contrastive", "--embed-dim", 16, "--filters", 4),
]
TRAINING = ["--optimizer", "adam", "--lr", 0.02, "--batch-size", 32, "--no-epoch-checkpoints"]


def toy_pairs():
    combinations = enumerate(itertools.product(ASKS, TAILS, TOPICS))
    return [
        (ask.format(topic) + tail, ANSWERS[(number + number // 10) % 4].format(topic))
        for number, (ask, tail, topic) in combinations
    ]


def write_table(path, rows, header=("query", "response")):
    lines = ["\t".join(map(str, row)) for row in ([header] if header else []) + list(rows)]
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path


def binarize(data, source="query", target="response", *options):
    prefixes = [word for s in ("train", "valid", "test") for word in (f"--{s}pref", data / s)]
    fairseq("preprocess", "-s", source, "-t", target, *prefixes, "--destdir", data, *options)
    return data


def prepared(table, data, *options):
    mlcl("dialog", "prepare", table, "--out", data, *options)
    return binarize(data, "query", "response", "--joined-dictionary")


def train(data, save, *options, updates=2):
    """Train, and return the last checkpoint."""
    limits = ["--max-update", updates, "--validate-interval", 1000, "--save-interval", 1000]
    fairseq("train", data, *TRAINING, *limits, "--save-dir", save, *options)
    return save / "checkpoint_last.pt"


def hypotheses(printed, tag="D"):
    """fairseq's output as {id: [(score, text), ...]}, in id order."""
    found = {}
    for line in printed.splitlines():
        if line.startswith(f"{tag}-"):
            name, score, text = line.split("\t")
            found.setdefault(int(name[2:]), []).append((float(score), text))
    return dict(sorted(found.items()))


def weighed(toy, out, *options):
    """The stored scores, and what `weigh` printed."""
    result = mlcl("dialog", "weigh", toy.model, toy.calibrator, toy.data, "--out", out, *options)
    return np.load(out / "scores.npy"), result.stderr


def generate(toy, *options, command="generate"):
    return fairseq(command, toy.data, "--task", "contrastive_dialog", "--path", toy.model, *options)
