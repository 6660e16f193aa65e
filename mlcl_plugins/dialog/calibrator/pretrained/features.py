"""One vector for each exchange, from frozen models."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from mlcl_plugins.dialog.calibrator.pretrained.language_model import LanguageModel, is_causal
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.vectors import unit
from mlcl_plugins.text.devices import best_device, dtype_for
from mlcl_plugins.text.encoder import SentenceEncoder
from mlcl_plugins.text.pretrained import Pretrained

_EMPHASIS = np.array([6, 1, 0.5], np.float32)
MOST_TURNS = 8
_MOST_CHARACTERS = 2000  # of a turn; the models' own limits come sooner
_LOOSE_CLITIC = re.compile(r" ?' ?(s|t|m|re|ve|ll|d)\b")
_LOOSE_ENDING = re.compile(r" ([.,!?;:]|n't\b)")


class Features(NamedTuple):
    """Three groups of (exchanges, columns). The more that a column tells, the less it is shrunk."""

    similarities: np.ndarray  # a few cosines, which mean much the same in any corpus
    main: np.ndarray  # the hidden units that tell most
    side: np.ndarray  # the others

    @property
    def emphasis(self) -> np.ndarray:
        return np.repeat(_EMPHASIS, [group.shape[1] for group in self])

    def joined(self) -> np.ndarray:
        return np.hstack(self, dtype=np.float32)


class FeatureReader:
    """`encoders` names causal language models and sentence encoders. They load on first use."""

    def __init__(
        self,
        encoders: Sequence[str],
        *,
        revisions: Sequence[str | None] = (),
        precision: str = "auto",
        whole: bool = False,
    ) -> None:
        self.whole = whole  # whether a language model reads a long response to its end
        self.encoders, self._dtype = tuple(encoders), dtype_for(precision)
        self.revisions = list(revisions) or [None] * len(encoders)  # the hub's commit of each

    @functools.cached_property
    def models(self) -> list[LanguageModel | SentenceEncoder]:
        return [
            LanguageModel(base, self._dtype)
            if is_causal(base)
            else SentenceEncoder(base.name, revision=base.revision)
            for base in map(Pretrained, self.encoders, self.revisions)
        ]

    @property
    def cut(self) -> int:
        """How many contexts have lost their oldest part so far."""
        loaded = vars(self).get("models", [])
        return max((model.cut for model in loaded if isinstance(model, LanguageModel)), default=0)

    def __call__(self, exchanges: Sequence[Exchange]) -> Features:
        contexts = [
            tuple(plain(turn[-_MOST_CHARACTERS:]) for turn in exchange.context[-MOST_TURNS:])
            for exchange in exchanges
        ]
        end = None if self.whole else _MOST_CHARACTERS
        responses = [plain(exchange.response[:end]) for exchange in exchanges]
        # Beside a language model's units, a sentence encoder's only teach a corpus's topics.
        with_units = not any(isinstance(model, LanguageModel) for model in self.models)
        with torch.autocast(best_device().type, torch.bfloat16, self._dtype == torch.bfloat16):
            found = [
                _what_context_changes(model, contexts, responses, self.whole)
                if isinstance(model, LanguageModel)
                else _how_near(model, contexts, responses, with_units=with_units)
                for model in self.models
            ]
        return Features(*(np.hstack(side, dtype=np.float32) for side in zip(*found, strict=True)))


def plain(text: str) -> str:
    """The same text however it was cased or tokenised, so that a fit cannot rest on either."""
    spaced = " ".join(text.lower().replace("’", "'").encode(errors="replace").decode().split())
    return _LOOSE_ENDING.sub(r"\1", _LOOSE_CLITIC.sub(r"'\1", spaced))


def _what_context_changes(
    model: LanguageModel, contexts: list[tuple[str, ...]], responses: list[str], whole: bool
) -> Features:
    """A response's states after its context, less those without; and its own style and tone."""
    distinct = {response: place for place, response in enumerate(dict.fromkeys(responses))}
    alone = model.states([()] * len(distinct), list(distinct), whole=whole)
    alone = alone[[distinct[response] for response in responses]]
    after = model.states(contexts, responses, whole=whole)
    cosines = (unit(after) * unit(alone)).sum(-1)
    change = after - alone
    return Features(cosines, change[:, 0], np.hstack([change[:, 1], change[:, 2], alone[:, 0]]))


def _how_near(
    encode: SentenceEncoder,
    contexts: list[tuple[str, ...]],
    responses: list[str],
    *,
    with_units: bool,
) -> Features:
    """Cosines with the query, the turn before it, the nearest turn and the turns' mean."""
    vectors = encode([*responses, *(turn for context in contexts for turn in context)])
    answers, turns = np.split(vectors, [len(responses)])
    ends = np.cumsum([len(context) for context in contexts])
    cosines = []
    for answer, context in zip(answers, np.split(turns, ends[:-1]), strict=True):
        each = context @ answer
        cosines.append([each[-1], each[-2:][0], each.max(), unit(context.mean(0)) @ answer])
    units = slice(None if with_units else 0)
    return Features(np.array(cosines), answers[:, units], (answers * turns[ends - 1])[:, units])
