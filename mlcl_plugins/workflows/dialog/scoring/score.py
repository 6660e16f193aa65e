"""Any judge, opened by its name, and its scores of raw pairs."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mlcl_plugins.dialog.calibrator.judge import Judge, JudgeName, conversation_of
from mlcl_plugins.dialog.calibrator.judge_names import text_judge
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.dialog.data.exchanges import Exchange, TextPair
from mlcl_plugins.files.guest import as_guest


@dataclass(frozen=True)
class PairScore:
    """Each calibrator's score in [0, 1], and their mean. Another judge's one score fills all."""

    ns: float
    pt: float
    pair: float
    predicted: float

    @classmethod
    def of(cls, ns: float, pt: float, pair: float) -> "PairScore":
        return cls(ns, pt, pair, (ns + pt + pair) / 3)


SCORE_COLUMNS = [field.name for field in dataclasses.fields(PairScore)]


def open_judge(name: JudgeName) -> Judge:
    """`default`, a checkpoint, a reward model, FILE.py:FUNCTION or a callable."""
    if judge := text_judge(name):
        return judge
    with as_guest():
        from mlcl_plugins.workflows.dialog.scoring.cnn_judge import CnnJudge  # imports fairseq

    return CnnJudge(Path(str(name)))


class Calibrator:
    """The scores of any judge that `open_judge` takes."""

    def __init__(self, path: JudgeName) -> None:
        self._judge = open_judge(path)

    def score(self, pairs: Iterable[TextPair]) -> list[PairScore]:
        """The scores of each (query, response) or (query, response, earlier turns), in order."""
        results = []
        for batch in batched(map(Exchange.of, pairs), self._judge.batch_size):
            scores = self._judge.columns(list(map(conversation_of, batch)))
            results += [PairScore.of(*row) for row in scores.tolist()]
        return results

    @property
    def cut(self) -> int:
        """How many of the contexts so far were too long, and lost their oldest part."""
        return self._judge.cut

    def threshold(self, share: float) -> float | None:
        """The `pt` below which this share of sound pairs fell, held out, where that is stored."""
        return self._judge.threshold(share)
