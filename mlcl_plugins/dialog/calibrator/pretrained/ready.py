"""The ready calibrator: heads for chat, heads for tasks, and a quick screen for cleaning."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, exchange_of
from mlcl_plugins.dialog.calibrator.pretrained.signals import Signals
from mlcl_plugins.dialog.data.exchanges import Exchange

# Each stage adds its signals to those before. Above these log-odds, `screen` looks no further.
STAGES = {"words": 1.0, "meaning": -0.5, "likelihood": np.inf}
_TASK_MID_CHAT = 2  # log-odds; after earlier turns, a query must plainly be a task to count as one
_CHAT_LENIENCY = 1.5  # log-odds in `screen`, since people rightly change the subject in a chat
_LENGTH = 1  # the column of `Signals.words` that has the answer's


class ReadyCalibrator(Judge):
    """`chat` scores answers in a conversation, and `heads` those to a task, such as an instruction.

    A head is a linear function of signals: its weights, and then its bias.
    """

    languages = frozenset(["en"])
    seeks_relevance = True

    def __init__(self, chat: Judge, heads: Mapping[str, np.ndarray]) -> None:
        self.chat, self.heads, self.signals = chat, heads, Signals()

    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        exchanges, scores = list(map(exchange_of, conversations)), np.zeros((len(conversations), 3))
        if not exchanges:
            return scores
        bars = np.array([_TASK_MID_CHAT * bool(exchange.history) for exchange in exchanges])
        is_task = self._task_odds(exchanges) > bars
        chats = np.flatnonzero(~is_task).tolist()
        scores[chats] = self.chat.columns([conversations[n] for n in chats])
        self.cut = self.chat.cut
        if tasks := [exchanges[n] for n in np.flatnonzero(is_task)]:
            fit = expit(self._apply("likelihood", self.inputs("likelihood", tasks)))
            level = expit(self._apply("quality", self.inputs("quality", tasks)))
            quality = fit * level * self.signals.coherence(tasks)
            scores[is_task] = np.column_stack([fit, quality, quality])
        return scores * self._civility(exchanges)[:, None]

    def screen(self, conversations: Sequence[Conversation]) -> list[float]:
        """Shared words settle most answers, and the encoder most of the rest."""
        exchanges = list(map(exchange_of, conversations))
        odds, in_doubt = np.zeros(len(exchanges)), np.arange(len(exchanges))
        for stage, settled in STAGES.items():
            if len(in_doubt):
                inputs = self.inputs(stage, [exchanges[n] for n in in_doubt])
                odds[in_doubt] = self._apply(stage, inputs)
                in_doubt = in_doubt[odds[in_doubt] < settled]
        if unsettled := [exchanges[n] for n in in_doubt]:
            odds[in_doubt] += _CHAT_LENIENCY * (self._task_odds(unsettled) <= 0)
        return (expit(odds) * self._civility(exchanges)).tolist() if exchanges else []

    def fit(self, conversations: Sequence[Conversation]) -> list[float]:
        return self.columns(conversations)[:, 0].tolist()

    def threshold(self, share: float) -> float | None:
        return self.chat.threshold(share)

    def inputs(self, head: str, exchanges: Sequence[Exchange]) -> np.ndarray:
        """(exchanges, inputs) of a stage's head, or of the head for quality."""
        if head == "words":
            return self.signals.words(exchanges)
        found = [self.signals.words(exchanges), self.signals.meaning(exchanges)]
        if head != "meaning":
            found.append(self.signals.likelihood(exchanges))
        if head == "quality":
            # Content counts against what the query calls for, and far more than that earns nothing.
            added, copied = self.signals.content(exchanges).T
            surplus = (added - self._apply("expected", self.signals.queries(exchanges))).clip(max=1)
            return np.column_stack([surplus, copied, found[1][:, 0], found[2][:, :2]])
        both, is_task = np.hstack(found), self._task_odds(exchanges)[:, None] > 0
        # Tasks have weights of their own, and the longer an answer, the more its signals tell.
        return np.hstack([both, both * is_task, both * found[0][:, [_LENGTH]], is_task])

    def _task_odds(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """By the query alone, so that all answers to it are on one scale."""
        return self._apply("task", self.signals.queries(exchanges))

    def _civility(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The chance that no clause is an insult, wherever in the answer it stands."""
        remarks = self.signals.remarks(exchanges)
        return np.array([expit(-self._apply("insult", r).max()) if len(r) else 1 for r in remarks])

    def _apply(self, head: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.heads[head][:-1] + self.heads[head][-1]
