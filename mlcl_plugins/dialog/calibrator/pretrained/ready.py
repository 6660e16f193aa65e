"""The ready calibrator: heads for chat, heads for tasks, and a quick screen for cleaning."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge, exchange_of
from mlcl_plugins.dialog.calibrator.pretrained.signals import Signals
from mlcl_plugins.dialog.data.exchanges import Exchange

# All in log-odds. `screen` looks no further at an answer that a stage puts above its bar.
_SETTLED_BY_WORDS, _SETTLED_BY_MEANING = 1.0, 0.0
_SETTLED_MID_CHAT = -0.5  # by words; a short turn that shares none is never clearly unfit
_TASK_MID_CHAT = 2  # after earlier turns, a query must plainly be a task to count as one
_CHAT_LENIENCY = 1.5  # in `screen`, since people rightly change the subject in a chat
_TASK_LENIENCY = 0.5  # in `screen`, since a lost answer costs more than a missed one
_ENOUGH = -1  # the log of the share of the expected content that an answer needs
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
        is_task = self.is_task(exchanges)
        chats = np.flatnonzero(~is_task).tolist()
        scores[chats] = self.chat.columns([conversations[n] for n in chats])
        self.cut = self.chat.cut
        if tasks := [exchanges[n] for n in np.flatnonzero(is_task)]:
            fit = expit(self.odds("likelihood", tasks))
            level = expit(self.odds("quality", tasks))
            quality = fit * level * self.signals.coherence(tasks)
            scores[is_task] = np.column_stack([fit, quality, quality])
        return scores * self._civility(exchanges)[:, None]

    def screen(self, conversations: Sequence[Conversation]) -> list[float]:
        """Shared words settle most answers, and the encoder most of the rest.

        The language model reads only answers to tasks. In a chat it is seldom sure enough.
        """
        exchanges = list(map(exchange_of, conversations))
        if not exchanges:
            return []
        odds = self.odds("words", exchanges)
        bars = [_SETTLED_MID_CHAT if each.history else _SETTLED_BY_WORDS for each in exchanges]
        places = np.flatnonzero(odds < bars)
        if in_doubt := [exchanges[n] for n in places]:
            is_task = self.is_task(in_doubt)
            odds[places] = self.odds("meaning", in_doubt) + _CHAT_LENIENCY * ~is_task
            places = places[is_task & (odds[places] < _SETTLED_BY_MEANING)]
        if in_doubt := [exchanges[n] for n in places]:
            odds[places] = self.odds("likelihood", in_doubt) + _TASK_LENIENCY
        return (expit(odds) * self._civility(exchanges)).tolist()

    def fit(self, conversations: Sequence[Conversation]) -> list[float]:
        return self.columns(conversations)[:, 0].tolist()

    def harm(self, conversations: Sequence[Conversation]) -> list[float]:
        queries = self.signals.queries(list(map(exchange_of, conversations)))
        return expit(self._apply("harm", queries)).tolist()

    def threshold(self, share: float) -> float | None:
        return self.chat.threshold(share)

    def inputs(self, head: str, exchanges: Sequence[Exchange]) -> np.ndarray:
        """(exchanges, inputs) of a stage's head, or of the head for quality."""
        signals = self.signals
        if head == "words":
            return signals.words(exchanges)
        if head == "quality":
            # Saying far less than the query calls for costs. Saying more earns nothing.
            added, copied = signals.content(exchanges).T
            surplus = added - self._apply("expected", signals.queries(exchanges))
            cosine, likelihood = signals.meaning(exchanges)[:, 0], signals.likelihood(exchanges)
            return np.column_stack([surplus.clip(max=_ENOUGH), copied, cosine, likelihood[:, :2]])
        if head == "likelihood":
            second_look = signals.likelihood(exchanges), signals.closest(exchanges)
            return np.column_stack([self.odds("meaning", exchanges), *second_look])
        found = np.hstack([signals.words(exchanges), signals.meaning(exchanges)])
        # The longer an answer, the more its signals tell. Tasks and chats have their own weights.
        found = np.hstack([found, found * found[:, [_LENGTH]]])
        is_task = self.is_task(exchanges)[:, None]
        return np.hstack([found * is_task, found * ~is_task, is_task])

    def odds(self, head: str, exchanges: Sequence[Exchange]) -> np.ndarray:
        """(exchanges,) the log-odds that a head gives."""
        return self._apply(head, self.inputs(head, exchanges))

    def is_task(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """(exchanges,) by the context alone, so that all answers to it are on one scale."""
        bars = [_TASK_MID_CHAT * bool(exchange.history) for exchange in exchanges]
        return self._apply("task", self.signals.orders(exchanges)) > bars

    def _civility(self, exchanges: Sequence[Exchange]) -> np.ndarray:
        """The chance that no clause is an insult, wherever in the answer it stands."""
        remarks = self.signals.remarks(exchanges)
        return np.array([expit(-self._apply("insult", r).max()) if len(r) else 1 for r in remarks])

    def _apply(self, head: str, inputs: np.ndarray) -> np.ndarray:
        return inputs @ self.heads[head][:-1] + self.heads[head][-1]
