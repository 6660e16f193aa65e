"""A model's own samples, graded by a teacher: training can then go beyond the log's answers."""

import dataclasses
import json
import operator
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from mlcl_plugins import _register  # noqa: F401  (checkpoints name their task and model)
from mlcl_plugins.dialog.calibrator.judge import Judge, JudgeName, conversation_of
from mlcl_plugins.dialog.data.batches import padded
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.exact import exact_line
from mlcl_plugins.dialog.data.tokens import PAD, Ragged
from mlcl_plugins.dialog.data.turns import ChatPair, Context
from mlcl_plugins.dialog.weighting.chat_rollouts import sample_after, samples_at_once
from mlcl_plugins.dialog.weighting.rollout import Rollouts
from mlcl_plugins.dialog.weighting.score_store import scores_belong_to
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.store import Store, content_key, file_digest, resuming
from mlcl_plugins.files.writing import MANIFEST, write_lines
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.devices import best_device
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge

BEST_DATA = "best"  # in a RUN: the DATA that is prepared from these answers
_TEMPERATURE = 0.7  # a checker seldom notices the bad grammar that hotter samples have


def write_best_answers(
    model: Path,
    teacher: JudgeName,
    data: Path,
    *,
    out: Path,
    scores: Path,
    samples: int,
    precision: str,
    seed: int,
) -> None:
    """Write DATA's training pairs as a log, with a sample in place of each answer that it beats.

    The teacher's scores are kept beside `scores`. After a kill, it goes on where it stopped.
    """
    sampler = _Sampler(model, data, samples, precision, seed)
    pairs = sampler.task.folder.chat_pairs("train")
    with resuming(out) as (store, _), stored_judge(open_judge(teacher), scores, store) as judge:
        contexts = dict.fromkeys(pair.context for pair in pairs if _is_only_text(pair))
        drawn = sampler.answers(list(contexts), store)
        best = _best_samples(judge, _without_calls(drawn, pairs))
        chosen = []
        for pair, own_score in zip(pairs, _scores(judge, pairs), strict=True):
            sample, score = best.get(pair.context, ("", own_score))
            is_beaten = score > own_score and _is_only_text(pair)
            chosen.append(dataclasses.replace(pair, response=sample) if is_beaten else pair)
        write_lines(out, map(exact_line, chosen))
    improved = sum(map(operator.ne, chosen, pairs))
    note(f"a sample beat the log's answer in {improved:,} of {len(pairs):,} pairs")


def data_that_was_weighed(weights: Path, data: DialogFolder) -> DialogFolder:
    """`data`, or else the best answers of the same RUN, if `weights` were made for those."""
    best = weights.resolve().parent / BEST_DATA
    if data.path.resolve().parent == best.parent and (best / MANIFEST).is_file():
        improved = DialogFolder(best)
        if scores_belong_to(weights, improved.pairs("train")):
            return improved
    return data


def _is_only_text(pair: ChatPair) -> bool:
    """A sample is text, and so no rival to a call or to reasoning."""
    return not pair.answer.message().keys() & {"tool_calls", "reasoning_content"}


def _without_calls(
    drawn: dict[Context, list[str]], pairs: Sequence[ChatPair]
) -> dict[Context, list[str]]:
    """A sampled call is mere text. Templates spell it in many ways, but all name the tool."""
    names = {name for pair in pairs for name in _tool_names(pair)}
    if not names:
        return drawn
    call = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)")
    return {
        context: [text for text in texts if not call.search(text)]
        for context, texts in drawn.items()
    }


def _tool_names(pair: ChatPair) -> list[str]:
    """Of the tools that the conversation lists, and those that its answer calls."""
    listed = pair.context[0].message().get("tools", [])
    called = pair.answer.message().get("tool_calls", [])
    functions = (tool.get("function", tool) for tool in [*listed, *called])
    names = (function.get("name") for function in functions if isinstance(function, dict))
    return [str(name) for name in names if name]


def _best_samples(
    judge: Judge, drawn: dict[Context, list[str]]
) -> dict[Context, tuple[str, float]]:
    """Each context's best sample, with its score. Of equal ones the shortest wins."""
    samples = [ChatPair(context, text) for context, texts in drawn.items() for text in texts]
    graded = zip(samples, _scores(judge, samples), strict=True)
    worst_first = sorted(graded, key=lambda found: (found[1], -len(found[0].response)))
    return {sample.context: (sample.response, score) for sample, score in worst_first}


def _scores(judge: Judge, pairs: Sequence[ChatPair]) -> list[float]:
    return judge.score(list(map(conversation_of, pairs)))


class _Sampler:
    def __init__(self, model: Path, data: Path, samples: int, precision: str, seed: int) -> None:
        self.task, loaded = load_generator(model, data=str(data), precision=precision)
        self._network = loaded.network.to(best_device())
        longest = self.task.stored["longest_response"] + 1
        self._rollouts = Rollouts(
            mode="prefix", samples=samples, max_length=longest, temperature=_TEMPERATURE
        )
        self._identity, self._seed = (file_digest(model), samples, precision), seed

    def answers(self, contexts: Sequence[Context], store: Store) -> dict[Context, list[str]]:
        """The distinct samples for each context, less any that is empty or does not end."""
        rows = self.task.chat.contexts(contexts)
        found: dict[Context, list[str]] = {}
        order = sorted(range(len(contexts)), key=lambda row: rows[row].tolist())
        at_once = samples_at_once(self._network, int(rows.sizes.max(initial=0)), self._rollouts)
        blocks = list(batched(order, max(at_once // self._rollouts.samples, 1)))
        for block in tqdm(blocks, unit=" batches", disable=None, leave=False):
            asked = [rows[row].tolist() for row in block]
            key = content_key(self._identity, self._seed, asked)
            if key not in store:
                store.add({key: json.dumps(self._draw(asked)).encode()})
            found.update(zip(map(contexts.__getitem__, block), json.loads(store[key]), strict=True))
        return found

    def _draw(self, asked: list[list[int]]) -> list[list[str]]:
        contexts = padded(Ragged.of(asked), device=best_device())
        # Not the store's key: a checkpoint's digest covers the paths and times of its run too.
        seed = int.from_bytes(content_key(self._seed, asked)[:7])
        random = torch.Generator().manual_seed(seed)
        drawn = sample_after(self._network, contexts, contexts[:, :0], self._rollouts, random)
        groups = batched(drawn.tolist(), self._rollouts.samples)
        return list(map(self._finished, asked, groups))

    def _finished(self, context: list[int], samples: Sequence[list[int]]) -> list[str]:
        """A sample that fills the room behind its prompt did not end, but was cut off."""
        chat, codec = self.task.chat, self._network.codec
        prompt = codec.prompt(codec.context(context))
        room = min(self._rollouts.max_length, codec.limit - len(prompt) - 1)
        texts = (chat.response(sample) for sample in samples if PAD in sample[:room])
        return list(filter(None, dict.fromkeys(texts)))
