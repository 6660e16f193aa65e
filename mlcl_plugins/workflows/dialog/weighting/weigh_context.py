"""Scores of pairs and words that need no rollouts, stored. It resumes after a kill."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.judge import Judge, JudgeName, conversation_of, in_unit_range
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.calibrator.pretrained.calibrator import PretrainedCalibrator
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.exact import exact_line
from mlcl_plugins.dialog.data.repetition import is_echo, without_punctuation
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.pretrained.loading import load_causal_lm, load_codec
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.weighting.context import context_scores, token_gains, word_gains
from mlcl_plugins.dialog.weighting.copying import copying_is_usual
from mlcl_plugins.dialog.weighting.score_store import NEUTRAL, SCORES_KIND, writing_scores
from mlcl_plugins.dialog.weighting.spans import ends_in_response
from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.store import Store, content_key, resuming
from mlcl_plugins.files.writing import protect_inputs, require_own_folder
from mlcl_plugins.tasks.chat_text import example_of
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.devices import best_device, dtype_for
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.workflows.dialog.scoring.cnn_judge import CnnJudge
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge
from mlcl_plugins.workflows.dialog.weighting.reverse_judge import ReverseJudge, is_generator

_BLOCK_PAIRS = 512
# A left-out fact is a fault, but giving back more than this share of the answers do is no merit.
_COMPLETE_QUANTILE = 0.75
# Where answers give back little of their queries, the reverse model's scores differ by far less
# than this, and say little of facts. The pairs then weigh much the same.
_REVERSE_UNIT = 0.7
_OFTEN_COPY = "The answers often copy phrases from their context, so all words weigh the same."
_SELDOM_COPY = "The answers seldom copy phrases from their context, so a copied one weighs least."


def weigh_by_context(
    name: str, calibrator: JudgeName, data: Path, out: Path, *, precision: str
) -> None:
    """A judge or a reverse model scores the whole pairs, and the language model `name` the words.

    Where answers copy, the words all count the same. Weights would favour the copied words over
    those that lead on to the next fact, and the model would stop early.
    """
    protect_inputs([out], [Path(name), *judge_files(calibrator), data])
    require_own_folder(out, kind=SCORES_KIND)
    folder = DialogFolder(data)
    is_reverse = is_generator(calibrator)
    judge = ReverseJudge(Path(str(calibrator)), precision) if is_reverse else open_judge(calibrator)
    if judge.languages and folder.tokenizer.lang not in judge.languages:
        warn(
            f"{data} is in a language that the judge `{judge.name}` does not know. Fit one with "
            "`mlcl dialog calibrate`, which a recipe takes as --teacher."
        )
    pairs, texts = folder.pairs("train"), folder.chat_pairs("train")
    words = _ContextScorer(Pretrained.find(name), dtype_for(precision), folder)
    may_copy = copying_is_usual(texts)
    with resuming(out) as (store, _), stored_judge(judge, out, store) as stored:
        by_word = NEUTRAL if may_copy else words.all_scores(texts, store)
        by_pair = _pair_scores(stored, texts)
        if is_reverse:
            by_pair = np.minimum(by_pair, np.quantile(by_pair, _COMPLETE_QUANTILE))
            if not may_copy:  # nothing gives back a query like an echo of it
                by_pair[list(map(words.is_echo, texts))] = by_pair.min()
        else:
            by_pair = in_unit_range(_without_verdicts_on_calls(by_pair, judge, texts))
        method = {"kind": "context", "pretrained": words.base._asdict(), "may_copy": may_copy}
        unit = _REVERSE_UNIT if is_reverse and may_copy else 0.0
        with writing_scores(
            out, pairs, columns=1, method=method, pair_columns=by_pair, pair_unit=unit
        ) as scores:
            scores[:, 0] = by_word
    note(f"scored {len(pairs):,} pairs. {_OFTEN_COPY if may_copy else _SELDOM_COPY}")
    if not np.ptp(by_pair, axis=0).any():
        warn(f"{judge.name} gives every answer the same score, so all pairs weigh the same.")


def _pair_scores(judge: Judge, pairs: Sequence[ChatPair]) -> np.ndarray:
    """Pairs with the same query go together, since the reverse model then reads it only once."""
    order = sorted(range(len(pairs)), key=lambda row: pairs[row].query)
    scores = np.zeros((len(pairs), 3))
    for rows in batched(tqdm(order, unit=" pairs", disable=None, leave=False), _BLOCK_PAIRS):
        scores[rows] = judge.columns([conversation_of(pairs[row]) for row in rows])
    return scores


def _without_verdicts_on_calls(
    scores: np.ndarray, judge: Judge, pairs: Sequence[ChatPair]
) -> np.ndarray:
    """A calibrator reads only words, and knows nothing of a call, good or bad."""
    has_words = np.array([bool(pair.response) for pair in pairs])
    if isinstance(judge, PretrainedCalibrator | CnnJudge) and has_words.any():
        return np.where(has_words[:, None], scores, scores[has_words].mean(0))
    return scores


@dataclasses.dataclass
class _ContextScorer:
    """`sizes` count the words of each binarised response, with its end."""

    base: Pretrained
    dtype: torch.dtype
    folder: DialogFolder

    def all_scores(self, pairs: Sequence[ChatPair], store: Store) -> np.ndarray:
        shown = tqdm(pairs, unit=" pairs", disable=None, leave=False)
        sizes, scores = self.folder.pairs("train").responses.sizes.tolist(), []
        for block in zip(batched(shown, _BLOCK_PAIRS), batched(sizes, _BLOCK_PAIRS), strict=True):
            scores.append(store.array(self._key(*block), self._scores, *block))
        return np.concatenate(scores)

    def is_echo(self, pair: ChatPair) -> bool:
        return is_echo(*(without_punctuation(self._words(t)) for t in (pair.query, pair.response)))

    def _key(self, pairs: Sequence[ChatPair], sizes: Sequence[int]) -> bytes:
        return content_key(self.base, str(self.dtype), list(map(exact_line, pairs)), sizes)

    def _scores(self, pairs: Sequence[ChatPair], sizes: Sequence[int]) -> np.ndarray:
        place, scores = f"{self.folder.path}", []
        examples = [example_of(pair, self._network.codec, place) for pair in pairs]
        gains = token_gains(self._network, examples)
        for pair, size, by_token, example in zip(pairs, sizes, gains, examples, strict=True):
            text = pair.answer.text
            ends = ends_in_response(text, self.folder.tokenizer, size - 1)
            turns = [self._words(turn.content) for turn in example.context]
            by_word = word_gains(by_token, example.spans, ends)
            scores.append(context_scores(by_word, self._words(text), turns))
        return np.concatenate(scores)

    @functools.cached_property
    def _network(self) -> ChatNetwork:
        codec = load_codec(self.base, self.folder.max_context_tokens)
        network = ChatNetwork(load_causal_lm(self.base, self.dtype), codec, self.dtype)
        return network.to(best_device()).eval()

    def _words(self, text: str) -> list[str]:
        return self.folder.tokenizer.encode(" ".join(text.split())).casefold().split()
