"""What every judge of responses does, be it a calibrator, a reward model or a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.dialog.data.turns import ChatPair, alternating
from mlcl_plugins.files.reading import PathLike

Conversation = Sequence[Mapping[str, Any]]  # messages with a role and content; the answer is last
JudgeName = PathLike | Callable[[Any], Any]


class Judge(ABC):
    name: str  # as the user gave it
    identity: object  # all that decides its scores, as JSON can hold it
    languages: frozenset[str] | None = None  # the ISO 639-1 codes that it knows, or None for any
    batch_size = 256  # conversations at a time; a kill loses the scores of at most these
    is_costly = False  # then its scores outlast the run that asked for them
    seeks_relevance = False  # then it doubts even a right refusal or sign, which suits any query
    cut = 0  # how many contexts so far were too long, and lost their oldest part

    @abstractmethod
    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        """(conversations, 3): ns, pt and pair. A judge with one score gives it in all three."""

    def score(self, conversations: Sequence[Conversation]) -> list[float]:
        """How good each answer is. Higher is better."""
        return self.columns(conversations)[:, 1].tolist()

    def screen(self, conversations: Sequence[Conversation]) -> list[float]:
        """The chance that each answer belongs to its conversation, which cleaning asks for."""
        return self.columns(conversations)[:, 0].clip(0, 1).tolist()

    def fit(self, conversations: Sequence[Conversation]) -> list[float]:
        """The same chance, worked out in full where `screen` takes short cuts."""
        return self.screen(conversations)

    def harm(self, conversations: Sequence[Conversation]) -> list[float]:
        """The chance that each one's last request is harmful, or 0 if the judge cannot tell."""
        return [0.0] * len(conversations)

    def threshold(self, share: float) -> float | None:
        """The score below which this share of sound answers fell, where that is known."""
        return None


def conversation_of(pair: ChatPair | Exchange) -> Conversation:
    if isinstance(pair, Exchange):
        pair = ChatPair(alternating(pair.context), pair.response)
    return [turn.message() for turn in (*pair.context, pair.answer)]


def exchange_of(conversation: Conversation) -> Exchange:
    """Its texts alone, which is all that a calibrator reads."""
    *context, response = map(text_of, conversation)
    return Exchange(context[-1] if context else "", response, tuple(context[:-1]))


def text_of(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def in_unit_range(scores: np.ndarray) -> np.ndarray:
    """Scores on a scale of a judge's own, brought into [0, 1] in the same order, for training."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores
    return (1 + np.tanh((scores - scores.mean()) / (scores.std() or 1) / 2)) / 2
