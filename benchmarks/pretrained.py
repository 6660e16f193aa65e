"""SmolLM2 in mlcl against TRL and transformers: a training step on conversations, and rollouts.

It also prints what each stage costs for 1,000 pairs. Both sides have the same adapters and pairs,
and use bf16 where the hardware has it.
"""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Dataset
from dialog import GENERATOR, ROOT, SIDES, convert_pairs, run, splits_of
from dialog_rollouts import median_seconds
from fairseq import options, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from peft import LoraConfig
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

from mlcl_plugins.api import Responder
from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.tokens import Ragged
from mlcl_plugins.dialog.data.turns import conversations
from mlcl_plugins.dialog.weighting.chat_rollouts import sample_after
from mlcl_plugins.dialog.weighting.rollout import Rollouts
from mlcl_plugins.files.errors import note
from mlcl_plugins.text.devices import dtype_for

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
BATCH, CONVERSATIONS, REPEATS, UPDATES = 16, 2, 3, 8
ROLLED_OUT, SAMPLES, ANSWERED = 6, 2, 48
DTYPE = dtype_for("auto")


def measure() -> dict[str, dict]:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        data, checkpoint = prepared(Path(scratch)), Path(scratch, "model.pt")
        step = training_step(Path(scratch))
        trainer = trainer_of(data, "--top-layers", "8")
        batches = batches_of(trainer)
        top = [seconds_of(trainer.train_step, [next(batches)]) for _ in range(UPDATES)]
        per_thousand("an epoch, top 8 layers", float(np.median(top)), BATCH)
        trainer.consolidate_optimizer()
        trainer.save_checkpoint(str(checkpoint), {})
        responder = Responder(checkpoint, precision="auto")
        queries = [pair.query for pair in trainer.task.chat.texts("train")[-ANSWERED:]]
        per_thousand("greedy answers", seconds_of(responder.respond, queries), ANSWERED)
        return {"pretrained_step": step, "pretrained_rollouts": rollouts(trainer)}


def prepared(work: Path) -> Path:
    table, data = work / "pairs.tsv", work / "data"
    convert_pairs(table, "--max-words", 20, "--max-pairs", 2000)
    run("mlcl", "dialog", "prepare", table, "--out", data)
    run("fairseq-preprocess", *SIDES, *splits_of(data))
    return data


def trainer_of(data: Path, *more: str) -> Trainer:
    words = [str(data), "--user-dir", "mlcl_plugins", "--cpu", *GENERATOR, *more]
    words += ["--arch", "hf_causal_lm", "--pretrained", NAME, "--precision", "auto"]
    words += ["--optimizer", "adam", "--lr", "0.001", "--clip-norm", "25"]
    parsed = options.parse_args_and_arch(options.get_training_parser(), words)
    cfg = convert_namespace_to_omegaconf(parsed)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    task.load_dataset("train")
    trainer.begin_epoch(1)
    return trainer


def batches_of(trainer: Trainer) -> Iterator[dict[str, Any]]:
    dataset = trainer.task.dataset("train")
    rows = np.random.default_rng(0).permutation(len(dataset)).tolist()
    return (dataset.collater(rows[start : start + BATCH]) for start in itertools.count(0, BATCH))


def training_step(work: Path) -> dict[str, Any]:
    """On the same support conversations. TRL gets them as tokens, with labels for the answers."""
    shared, data = os.environ.get("MLCL_SHARED"), work / "conversations"
    source = ("--source", Path(shared, "data", "sgd")) if shared else ()
    run(sys.executable, ROOT / "preprocess/sgd.py", *source, "--out", work / "sgd")
    run("mlcl", "dialog", "prepare", work / "sgd/train.jsonl", "--out", data, "--pretrained", NAME)
    run("fairseq-preprocess", *SIDES, *splits_of(data))
    trainer = trainer_of(data)
    dataset, chat = trainer.task.dataset("train"), trainer.task.chat
    batch = dataset.collater(list(range(CONVERSATIONS)))

    rows = []
    for conversation in conversations(chat.texts("train"))[:CONVERSATIONS]:
        labels: list[int] = []
        for example in (chat.codec.example(chat.texts("train")[row]) for row in conversation):
            answer = chat.codec.to_model(torch.tensor(example.answer)).tolist()
            labels += [-100] * (len(example.prompt) - len(labels)) + answer
        rows.append({"input_ids": example.prompt + answer, "labels": labels})
    settings = SFTConfig(
        work / "trl",
        max_length=None,
        gradient_checkpointing=False,
        use_cpu=True,
        bf16=DTYPE is torch.bfloat16,
        report_to="none",
    )
    peer = SFTTrainer(
        AutoModelForCausalLM.from_pretrained(NAME, dtype=DTYPE),
        settings,
        train_dataset=Dataset.from_list(rows),
        peft_config=LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"),
    )
    optimizer, inputs = peer.create_optimizer(), peer.data_collator(rows)
    peer.model.train()

    def theirs() -> None:
        optimizer.zero_grad()
        with in_precision():
            peer.compute_loss(peer.model, dict(inputs)).backward()
        optimizer.step()

    seconds = median_seconds({"ours": lambda: trainer.train_step([batch]), "TRL": theirs}, REPEATS)
    note(f"a step: {seconds}")
    ratio = seconds["ours"] / seconds["TRL"]
    return {"ratio": ratio, "target": 1, "seconds": seconds, "higher_is_better": False}


@torch.no_grad()
def rollouts(trainer: Trainer) -> dict[str, Any]:
    """Samples that start at each word, from the model just tuned. Neither side scores them."""
    chat, network = trainer.task.chat, trainer.get_model().eval().network
    codec, longest = chat.codec, trainer.task.stored["longest_response"]
    texts = chat.texts("train")[-ROLLED_OUT:]
    starts = [(pair.context, word) for pair in texts for word in chat.words.split(pair.response)]

    def ours() -> None:
        contexts = padded(Ragged.of(codec.context_ids(context) for context, _ in starts))
        begun = padded(Ragged.of(codec.ids(word)[:-1] for _, word in starts))
        settings = Rollouts(mode="token", samples=SAMPLES, max_length=longest)
        sample_after(network, contexts, begun, settings, torch.Generator().manual_seed(1))

    def theirs() -> None:
        rows = [codec.prompt(context) + own_ids(codec, word)[:-1] for context, word in starts]
        network.lm.set_attn_implementation("sdpa")
        with in_precision():
            network.lm.generate(
                input_ids=stacked(rows, codec.end, side="left"),
                attention_mask=stacked([[1] * len(row) for row in rows], 0, side="left"),
                do_sample=True,
                top_k=0,
                num_return_sequences=SAMPLES,
                max_new_tokens=longest - 1,
            )

    seconds = median_seconds({"ours": ours, "generate": theirs}, 1)
    per_thousand(f"rollouts, {SAMPLES} for each word", seconds["ours"], ROLLED_OUT)
    note(f"{len(starts) * SAMPLES} rollouts: {seconds}")
    ratio = seconds["generate"] / seconds["ours"]
    return {"ratio": ratio, "target": 3, "seconds": seconds, "higher_is_better": True}


def own_ids(codec: Any, answer: str) -> list[int]:
    return codec.to_model(torch.tensor(codec.ids(answer))).tolist()


def stacked(rows: list[list[int]], fill: int, side: str = "right") -> Tensor:
    return pad_sequence(list(map(torch.tensor, rows)), True, fill, side)


def in_precision() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=DTYPE is torch.bfloat16)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def per_thousand(stage: str, seconds: float, pairs: int) -> None:
    note(f"{stage}: {1000 * seconds / pairs:,.0f} s for 1,000 pairs")
