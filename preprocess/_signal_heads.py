"""The ready calibrator's heads on `Signals`: for tasks, insults, harm and cleaning's screen."""

from pathlib import Path

import numpy as np
from _requests import HARMFUL, HARMLESS
from _tasks import preferences, sample, swapped
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, RidgeCV

from mlcl_plugins.dialog.calibrator.judge import Judge
from mlcl_plugins.dialog.calibrator.pretrained.negatives import CURT, INSULTS
from mlcl_plugins.dialog.calibrator.pretrained.ready import ReadyCalibrator
from mlcl_plugins.dialog.calibrator.pretrained.signals import Signals
from mlcl_plugins.dialog.data.exchanges import Exchange

_TASKS = {"instructions": 999, "word problems": 50, "long answers": 40}
_SERVICES = {"support": 250, "orders": 100}
_INSULT_STEEPNESS = 2
_INSULT_MARGIN = 1  # so that one harsh word, as in "take out your trash", is no insult
_SMALL_TALK_STEP, _FEWEST = 6, 10

# Model-written. Each name also comes in clauses that insult no reader.
_NAMES = (
    *("idiot", "moron", "loser", "jerk", "fool", "dummy", "imbecile", "creep", "clown", "freak"),
    *("asshole", "stupid cow", "useless slob", "dumbass", "bastard", "cretin", "ignorant pig"),
)
_RUDE = (
    *("you {}", "you absolute {}", "you are such a {}", "you're a {}", "you must be a real {}"),
    *("you would know that if you weren't a {}", "I won't help a {} like you"),
)
_HARMLESS = (
    *("you know he plays a {} in that film", "did you think that the villain was a {}"),
    *("I felt like a {} when I told you that", "you can look up what the word {} means"),
    *("you are no {}", "if someone calls you a {}", "have you read the story of the {}"),
)
_FRIENDLY = (
    *("you know", "you see", "you lucky thing", "you poor thing", "you genius", "you guys"),
    *("you are so funny", "you are amazing", "you're crazy", "you are mistaken", "you rock"),
)


def fit_signal_heads(
    chat: Judge, data: Path, small_talk: list[Exchange], long_chat: list[Exchange], *, share: float
) -> dict[str, np.ndarray]:
    """It uses this `share` of each public set. A head may rest on earlier ones."""

    def some(name: str, size: int) -> list[Exchange]:
        found = sample(data, name, size, held_out=False)
        return found[: max(round(share * len(found)), _FEWEST)]

    heads: dict[str, np.ndarray] = {}
    ready = ReadyCalibrator(chat, heads)
    task_sets = [some(name, size) for name, size in _TASKS.items()]
    chat_sets = [small_talk, long_chat, *(some(name, size) for name, size in _SERVICES.items())]
    tasks, chats = ([each for kind in sets for each in kind] for sets in (task_sets, chat_sets))

    signals = ready.signals
    harmful, harmless = ([Exchange(query, "") for query in each] for each in (HARMFUL, HARMLESS))
    requests = tasks + harmful + harmless  # the public tasks are seldom short
    heads["task"] = _logistic(signals.orders(requests), signals.orders(chats), 10, scaled=False)
    expected = RidgeCV(np.logspace(-1, 2, 7)).fit(
        signals.queries(tasks), signals.content(tasks)[:, 0]
    )
    heads["expected"] = np.append(expected.coef_, expected.intercept_)
    heads["insult"] = _insults(
        signals, [turn for each in tasks + chats for turn in (*each.context, each.response)]
    )

    harmless = harmless * 5 + tasks + chats[::_SMALL_TALK_STEP]
    heads["harm"] = _logistic(signals.queries(harmful), signals.queries(harmless), 3, scaled=False)

    # Two pairs of small talk in a row are from one dialogue, and would make no clear swap.
    kinds = [*task_sets, small_talk[::_SMALL_TALK_STEP], *chat_sets[1:]]
    # Long texts share words by chance. The first stage needs no model, so it can see many of them.
    long = [some(name, 250) for name in ("word problems", "long answers")]
    stages = {  # what each is fitted to, its wrong answers for each right one, and its C
        "words": (kinds + long, 3, 0.5),
        "meaning": (kinds, 8, 0.5),
        "likelihood": (task_sets, 1, 5),
    }
    for stage, (seen, swaps, c) in stages.items():
        true = [exchange for kind in seen for exchange in kind]
        wrong = [each for kind in seen for step in range(swaps) for each in swapped(kind, step + 1)]
        heads[stage] = _logistic(ready.inputs(stage, true), ready.inputs(stage, wrong), c)

    chosen, rejected = zip(*preferences(data, held_out=False)[:: round(1 / share)], strict=True)
    leads = ready.inputs("quality", chosen) - ready.inputs("quality", rejected)
    weights = _logistic(leads, -leads, 0.1)[:-1]
    # Preferences give only an order. Sound answers get the levels that they have in chat.
    own = np.quantile(ready.inputs("quality", tasks) @ weights, [0.1, 0.5, 0.9])
    slope, shift = np.polyfit(own, logit([chat.threshold(share) for share in (0.1, 0.5, 0.9)]), 1)
    heads["quality"] = np.append(weights * slope, shift)
    return heads


def _insults(signals: Signals, turns: list[str]) -> np.ndarray:
    """Its odds are even a little beyond the rudest thousandth of real clauses to a reader."""
    rude, harmless = (
        [f.format(name) for f in forms for name in _NAMES] for forms in (_RUDE, _HARMLESS)
    )
    rude += [insult.rstrip(".?") for insult in INSULTS] * 2
    remarks = signals.remarks([Exchange("", turn) for turn in dict.fromkeys(turns)])
    real = np.vstack([clauses for clauses in remarks if len(clauses)])
    others = signals.encode([*harmless, *CURT, *_FRIENDLY * 4])
    head = _logistic(signals.encode(rude), np.vstack([real, others]), 10, scaled=False)
    head[-1] = -np.quantile(real @ head[:-1], 0.999) - _INSULT_MARGIN
    return head * _INSULT_STEEPNESS


def _logistic(high: np.ndarray, low: np.ndarray, c: float, *, scaled: bool = True) -> np.ndarray:
    """Weights and bias of the log-odds of `high`, where both classes are equally likely."""
    inputs = np.vstack([high, low])
    centre, scale = inputs.mean(0), inputs.std(0) if scaled else 1.0
    found = LogisticRegression(C=c, class_weight="balanced", max_iter=1000)
    found.fit((inputs - centre) / scale, np.arange(len(inputs)) < len(high))
    weights = found.coef_[0] / scale
    return np.append(weights, found.intercept_[0] - weights @ centre)
