"""The ready calibrator's heads on `Signals`: for tasks, for insults and for cleaning's screen."""

from pathlib import Path

import numpy as np
from _tasks import preferences, sample, swapped
from scipy.special import logit
from sklearn.linear_model import LogisticRegression, RidgeCV

from mlcl_plugins.dialog.calibrator.judge import Judge
from mlcl_plugins.dialog.calibrator.pretrained.negatives import CURT, INSULTS
from mlcl_plugins.dialog.calibrator.pretrained.ready import STAGES, ReadyCalibrator
from mlcl_plugins.dialog.calibrator.pretrained.signals import Signals
from mlcl_plugins.dialog.data.exchanges import Exchange

_TASKS = {"instructions": 999, "word problems": 50, "long answers": 40}
_SERVICES = {"support": 250, "orders": 100}
_INSULT_STEEPNESS = 2
_INSULT_MARGIN = 1  # so that one harsh word, as in "take out your trash", is no insult
_CHAT_LENIENCY = 0.4  # in log-odds, so that cleaning loses under 0.5% of sound small talk
_SCREENED_SHARE = 0.6  # of the service chats, since the language model has to read these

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
    chat: Judge, data: Path, small_talk: list[Exchange], screened: list[Exchange]
) -> dict[str, np.ndarray]:
    """The screen is fitted to the small talk `screened`. A head may rest on earlier ones."""
    heads: dict[str, np.ndarray] = {}
    ready = ReadyCalibrator(chat, heads)
    sets = {name: sample(data, name, n, held_out=False) for name, n in (_TASKS | _SERVICES).items()}
    tasks = [exchange for name in _TASKS for exchange in sets[name]]
    chats = small_talk + [exchange for name in _SERVICES for exchange in sets[name]]

    signals = ready.signals
    heads["task"] = _logistic(signals.queries(tasks), signals.queries(chats), 10, scaled=False)
    expected = RidgeCV(np.logspace(-1, 2, 7)).fit(
        signals.queries(tasks), signals.content(tasks)[:, 0]
    )
    heads["expected"] = np.append(expected.coef_, expected.intercept_)
    heads["insult"] = _insults(
        signals, [turn for each in tasks + chats for turn in (*each.context, each.response)]
    )

    kinds = [screened, *(sets[name] for name in _TASKS)]
    kinds += [sets[name][: round(n * _SCREENED_SHARE)] for name, n in _SERVICES.items()]
    # Long texts share words by chance. The first stage needs no model, so it can see many of them.
    long = [sample(data, name, 250, held_out=False) for name in ("word problems", "long answers")]
    for stage in STAGES:
        seen = kinds + long if stage == "words" else kinds
        true = ready.inputs(stage, [exchange for kind in seen for exchange in kind])
        wrong = ready.inputs(stage, [exchange for kind in seen for exchange in swapped(kind)])
        heads[stage] = _logistic(true, wrong, 0.5)
    heads["likelihood"][-2:] += (-_CHAT_LENIENCY, _CHAT_LENIENCY)  # for tasks, and the bias

    chosen, rejected = zip(*preferences(data, held_out=False), strict=True)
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
