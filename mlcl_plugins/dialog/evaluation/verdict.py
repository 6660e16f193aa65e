"""What a comparison shows, in words that claim no more than its intervals support."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mlcl_plugins.dialog.evaluation.intervals import Changes, direction, shown_change, shown_score
from mlcl_plugins.dialog.evaluation.metrics import LABELS, SCORE, Statistics
from mlcl_plugins.files.errors import excerpt

FEWEST_QUERIES = 30  # below this, resampling them says little
_RELEVANCE = "relevance_no_echo"
# What a gain and a loss are called. Each metric that is read is one more chance of a fluke.
_EFFECTS = {
    _RELEVANCE: ("are more relevant", "are less relevant"),
    "dist2": ("are more varied", "are less varied"),
    "bleu1": ("are closer to the references", "are further from the references"),
    "echo": ("echo the query less", "echo the query more"),
    "loop": ("loop less", "loop more"),
}
_ALARMING_SHARE = 0.15
_LENGTH_TOLERANCE = 0.15


class Verdict(NamedTuple):
    outcome: str  # helped, unproven, mixed, harmed or undecided
    headline: str
    reasons: str

    def __str__(self) -> str:
        return f"{self.headline} {self.reasons}"


def verdict(changes: Changes, queries: Sequence[str], *, may_copy: bool = False) -> Verdict:
    """Of the calibrated model against the plain one. Only a judge can say that it helped.

    Where the log's own answers `may_copy`, an echo is no fault.
    """
    if (count := len({query.lower() for query in queries})) < FEWEST_QUERIES:
        reason = f"A verdict takes {FEWEST_QUERIES} different queries, and there are {count}."
        return Verdict("undecided", "There are too few queries to tell.", reason)
    read = [key for key in _EFFECTS if key in changes and not (may_copy and key == "echo")]
    moved = {key: direction(key, changes[key]) for key in read}
    gains, losses = ([key for key in moved if moved[key] == sign] for sign in (1, -1))
    effects = [
        f"{_EFFECTS[key][key in losses]} ({_figure(key, changes)})" for key in losses + gains
    ]
    reasons = [f"Its responses {_listed(effects)}."] if effects else []
    if "echo" in losses and "dist2" in gains:
        reasons.append("Echoes inflate Dist-2.")
    if still := [_figure(key, changes) for key in moved if not moved[key]]:
        reasons.append(f"Within chance: {'; '.join(still)}.")
    length = changes.get("length")
    if length and abs(length["change"]) > _LENGTH_TOLERANCE:
        reasons.append(f"{_figure('length', changes)}, which moves the other metrics too.")
    if score := changes.get(SCORE):  # it decides alone, and the rest is only told
        reasons.insert(0, f"It changed the judge's score by {shown_score(score)}.")
        gains, losses = ([SCORE] if direction(SCORE, score) == sign else [] for sign in (1, -1))
    elif _RELEVANCE not in changes:
        reasons.append("Relevance is not compared: that takes --judge, and a baseline above 0.")
    return Verdict(*_outcome(gains, losses, is_graded=bool(score)), " ".join(reasons))


def cautions(
    name: str, responses: Sequence[str], found: Statistics, *, may_copy: bool = False
) -> Iterator[str]:
    """The faults of one system that its averages would hide."""
    total, metrics = len(responses), found.metrics()
    text, count = commonest(responses, found)
    if count > 2 and count >= _ALARMING_SHARE * total:
        yield f"{name} gave one response, {excerpt(text)}, to {count:,} of {total:,} queries."
    for key, fault in {"echo": "echoed the query", "loop": "looped"}.items():
        if metrics[key] >= _ALARMING_SHARE and not (may_copy and key == "echo"):
            yield f"{name} {fault} in {round(metrics[key] * total):,} of {total:,} responses."


def commonest(responses: Sequence[str], found: Statistics) -> tuple[str, int]:
    """The response that was given most, as it was first written, and how often."""
    ((kind, count),) = Counter(found.kinds.tolist()).most_common(1)
    return responses[found.kinds.tolist().index(kind)], count


def _outcome(gains: list[str], losses: list[str], *, is_graded: bool) -> tuple[str, str]:
    if gains and losses:
        return "mixed", "Calibration brought gains and losses."
    if losses:
        return "harmed", "Calibration did harm."
    if _RELEVANCE in gains or SCORE in gains:
        return "helped", "Calibration helped."
    if gains:
        return "unproven", "Calibration changed the responses, with no proof that they fit better."
    if is_graded:
        return "undecided", "The judge finds no difference beyond chance."
    return "undecided", "Calibration changed nothing beyond chance."


def _figure(key: str, changes: Changes) -> str:
    return f"{LABELS[key]} {shown_change(key, changes[key]['change'])}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
