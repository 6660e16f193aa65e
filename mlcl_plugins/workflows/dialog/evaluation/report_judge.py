"""A recipe's --judge, which scores the responses for its report."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from mlcl_plugins.dialog.calibrator.judge import JudgeName, conversation_of
from mlcl_plugins.dialog.calibrator.judge_names import judge_files, names_code, names_reward_model
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.store import Store
from mlcl_plugins.text.pretrained import Pretrained
from mlcl_plugins.workflows.dialog.scoring.score import open_judge
from mlcl_plugins.workflows.dialog.scoring.stored_scores import stored_judge

_ENCODER = "sentence encoder"


class ReportJudge:
    """It is opened once at the start, so that a wrong name shows before any training."""

    def __init__(self, judge: JudgeName, teachers: Sequence[JudgeName | None]) -> None:
        self._judge, self.kind, self.files = judge, _kind_of(judge), judge_files(judge)
        self.grades = self.kind != _ENCODER  # an encoder only measures relevance
        opened = open_judge(judge) if self.grades else None
        self.name = opened.name if opened and callable(judge) else str(judge)
        self._setting = f"{self.name} {opened.identity}" if opened and not self.files else self.name
        self.also_taught = _origin(judge) in [_origin(name) for name in teachers if name]

    def __repr__(self) -> str:
        """For the step's fingerprint. A callable is new each time, so it redoes the report."""
        return self._setting

    def score(
        self, run: Path, pairs: Sequence[ChatPair], names: Sequence[str | None]
    ) -> list[np.ndarray]:
        """Of these responses in RUN, which answer the first pairs. None names the pairs' own."""
        with (
            closing(Store(run / "judge.scores")) as store,
            stored_judge(open_judge(self._judge), None, store) as judge,
        ):
            answered = (_answered(pairs, run, name) if name else pairs for name in names)
            return [np.array(judge.score(list(map(conversation_of, own)))) for own in answered]


def judge_cautions(judge: ReportJudge | None) -> Iterator[str]:
    """What the report's figures cannot show."""
    if not judge or judge.kind in (_ENCODER, "calibrator"):
        figures = "A calibrator's score, Dist-2" if judge and judge.grades else "Dist-2"
        remedy = "For that, give --judge a checker (FILE.py:FUNCTION) or a reward model."
        yield f"{figures} and relevance do not show whether answers are right. {remedy}"
    if judge and judge.also_taught:
        remedy = "Training aimed to please it, so confirm any gain with another judge."
        yield f"{judge.name} is both the teacher and the judge. {remedy}"


def _answered(pairs: Sequence[ChatPair], run: Path, name: str) -> list[ChatPair]:
    """The responses keep their line breaks, which NAME.txt lacks."""
    responses = map(json.loads, read_lines(run / "responses" / f"{name}.jsonl"))
    return [ChatPair(pair.context, text) for pair, text in zip(pairs, responses, strict=False)]


def _kind_of(judge: JudgeName) -> str:
    if callable(judge) or names_code(judge):
        return "checker"
    if judge == DEFAULT or Path(judge).is_file() or Path(judge).suffix == ".pt":
        return "calibrator"
    with suppress(InputError):  # not every sentence encoder is a model of transformers
        kinds = names_reward_model(judge) and Pretrained(str(judge)).config().architectures
        if any(kind.endswith("SequenceClassification") for kind in kinds or ()):
            return "reward model"
    return _ENCODER


def _origin(judge: JudgeName) -> tuple[object, str]:
    """A judge's file and function, which are the same however it was named."""
    if code := getattr(judge, "__code__", None):
        return Path(code.co_filename).resolve(), code.co_name
    if files := judge_files(judge):
        return files[0].resolve(), str(judge).rpartition(":")[2] if names_code(judge) else ""
    return judge, ""
