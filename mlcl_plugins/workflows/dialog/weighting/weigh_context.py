"""Token scores from a pretrained model's own probabilities, stored. It resumes after a kill."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from mlcl_plugins.dialog.calibrator.judge import JudgeName, conversation_of, in_unit_range
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.calibrator.pretrained.calibrator import PretrainedCalibrator
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.exact import exact_line
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.pretrained.loading import load_causal_lm, load_codec
from mlcl_plugins.dialog.generator.pretrained.network import ChatNetwork
from mlcl_plugins.dialog.weighting.context import context_scores, token_gains, word_gains
from mlcl_plugins.dialog.weighting.score_store import SCORES_KIND, writing_scores
from mlcl_plugins.dialog.weighting.spans import ends_in_response
from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.store import content_key, resuming
from mlcl_plugins.files.writing import protect_inputs, require_own_folder
from mlcl_plugins.tasks.chat_text import example_of
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.text.devices import best_device, dtype_for
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.workflows.dialog.scoring.cnn_judge import CnnJudge
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge

_BLOCK_PAIRS = 512


def weigh_by_context(
    name: str, calibrator: JudgeName, data: Path, out: Path, *, precision: str
) -> None:
    """The language model `name` scores the words, and the calibrator the whole pairs."""
    protect_inputs([out], [Path(name), *judge_files(calibrator), data])
    require_own_folder(out, kind=SCORES_KIND)
    folder = DialogFolder(data)
    judge = open_judge(calibrator)
    if judge.languages and folder.tokenizer.lang not in judge.languages:
        warn(
            f"{data} is in a language that the judge `{judge.name}` does not know. Fit one with "
            "`mlcl dialog calibrate`, which a recipe takes as --teacher."
        )
    pairs, texts = folder.pairs("train"), folder.chat_pairs("train")
    words = _ContextScorer(Pretrained.find(name), dtype_for(precision), folder)
    shown = tqdm(texts, unit=" pairs", disable=None, leave=False)
    sizes = pairs.responses.sizes.tolist()
    blocks = zip(batched(shown, _BLOCK_PAIRS), batched(sizes, _BLOCK_PAIRS), strict=True)
    reads_words_only = isinstance(judge, PretrainedCalibrator | CnnJudge)
    with resuming(out) as (store, _), stored_judge(judge, out, store) as judge:
        by_word, by_pair = [], []
        for block, its_sizes in blocks:
            key = words.key(block, its_sizes)
            by_word.append(store.array(key, words.scores, block, its_sizes))
            by_pair.append(judge.columns(list(map(conversation_of, block))))
        columns, has_words = np.vstack(by_pair), np.array([bool(pair.response) for pair in texts])
        if reads_words_only and has_words.any():  # it knows nothing of a call, good or bad
            columns[~has_words] = columns[has_words].mean(0)
        method: dict[str, object] = {"kind": "context", "pretrained": words.base._asdict()}
        with writing_scores(
            out, pairs, columns=1, method=method, pair_columns=in_unit_range(columns)
        ) as stored:
            stored[:, 0] = np.concatenate(by_word)
    note(f"scored {len(pairs):,} pairs")


@dataclasses.dataclass
class _ContextScorer:
    """`sizes` count the words of each binarised response, with its end."""

    base: Pretrained
    dtype: torch.dtype
    folder: DialogFolder

    def key(self, pairs: Sequence[ChatPair], sizes: Sequence[int]) -> bytes:
        return content_key(self.base, str(self.dtype), list(map(exact_line, pairs)), sizes)

    def scores(self, pairs: Sequence[ChatPair], sizes: Sequence[int]) -> np.ndarray:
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
