"""Compare the method with the paper's baselines and ablations, and with controls."""

import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mlcl_plugins.files.errors import note, warn
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.workflows.dialog.evaluation.comparison import write_comparison
from mlcl_plugins.workflows.dialog.evaluation.systems import CONTROLS, OURS, SYSTEMS
from mlcl_plugins.workflows.dialog.weighting.reweigh import Reweighing
from mlcl_plugins.workflows.recipes.generators import PLAIN_LOSS, GeneratorSteps
from mlcl_plugins.workflows.recipes.settings import CompareSettings
from mlcl_plugins.workflows.runner.step import Step, given


def steps(settings: CompareSettings, run: Path) -> Iterator[Step]:
    make = _SystemSteps(settings, run)
    if ("--token-weights", "paper") in itertools.pairwise(settings.train_options):
        warn("the controls suit contrast weights only. The paper's form is the system eq12.")
    yield from (make.prepare, make.binarize)
    if settings.grades_samples():
        yield from make.token_scores()  # the default's loss follows from the best answers

    queries, responses = make.queries_of(settings.split), []
    has_ratings = set(read_lines(make.data / "train.quality")) != {"-"}
    systems = settings.systems if "plain" in settings.systems else ["plain", *settings.systems]
    for system in systems:
        if SYSTEMS[system].needs_ratings and not has_ratings:
            note(f"[{system}] n/a: the pairs have no ratings")
            continue
        if SYSTEMS[system].is_calibrated:
            yield from make.token_scores()  # a training's length may follow from their pairs
        seeds = range(1, (settings.seeds if system in OURS + CONTROLS else 1) + 1)
        trainings = [make.system(system, number) for number in seeds]
        for *needed, model in trainings:
            answers = make.respond(model.name, model, [make.prepare], queries, beam=settings.beam)
            yield from (*needed, model, answers)
            responses.append(answers)
        if system in settings.mmi:
            *needed, answers = make.with_mmi(trainings[0][-1], queries)
            yield from (*needed, answers)
            responses.append(answers)

    yield make.report(write_comparison, responses, split=settings.split, teacher=make.teacher)


class _SystemSteps(GeneratorSteps):
    """evaluation/systems.py says what each system is."""

    _settings: CompareSettings

    def system(self, system: str, number: int) -> list[Step]:
        """The steps that its training needs, and then that training."""
        name, seed = f"{system}.{number}", self._settings.seed + number - 1
        weighing, loss = self._weights(system, name, seed), SYSTEMS[system].loss
        options = [*self._losses()[loss], "--seed", seed]
        if weighing:
            options += ["--weights-path", self._run / weighing[-1].name]
        warm = (
            self.warm_start("warm-s2s", self._no_memory()) if loss == "s2s" else self.warm_start()
        )
        model = self.fine_tune(name, warm, options, weighing[-1:], self._data_of(system))
        return [*weighing, *([] if self._settings.pretrained else [warm]), model]

    def with_mmi(self, model: Step, queries: Path) -> list[Step]:
        """The steps that lead to its answers with MMI, to the first of the queries."""
        name, count = f"{model.name}.mmi", self._settings.mmi_queries
        few = self._run / "mmi-queries.txt"
        job = partial(_first_lines, queries, out=few, count=count)
        first = Step("mmi-queries", job, makes=[few.name], after=[self.prepare])
        reverse = self.reverse()
        tuned = self.tune_mmi(name, model, reverse, queries=count)
        answers = self.respond(name, model, [tuned, first], few, mmi_path=self._run / f"{name}.pt")
        return [reverse, first, tuned, answers]

    def _data_of(self, system: str) -> Path:
        return self.weighed_data if SYSTEMS[system].is_calibrated else self.data

    def _no_memory(self) -> list[str]:
        shared = self.shared_options
        has_memory = "--arch" not in shared or any("rc_ki_lstm" in word for word in shared)
        return ["--num-keywords", "0"] if has_memory and not self._settings.pretrained else []

    def _losses(self) -> dict[str, list[str]]:
        return {
            "plain": [*PLAIN_LOSS],
            "s2s": [*PLAIN_LOSS, *self._no_memory()],
            "dft": [*PLAIN_LOSS, "--token-weights", "dft"],
            "paper": ["--keyword-weight", "1"],
            "default": self.loss,
            "token": [*self.loss, "--pair-contrast", "0"],
        }

    def _weights(self, system: str, name: str, seed: int) -> list[Step]:
        """The steps that lead to the system's token weights, if it has any."""
        source, vectors = SYSTEMS[system].weights, self._settings.word_vectors
        options: dict[str, Any] = {}
        needed = [self.binarize]
        if source == "none":
            return []
        if source == "rollouts":
            return self.token_scores()
        if source == "vectors":
            options = {"word_vectors": vectors}
        elif source == "calibrator":
            needed = self.calibrator()
            options = {"calibrator": self.best(needed[-1])}
        elif source == "scores":
            needed, loss = self.token_scores(), dict(itertools.pairwise(self.loss))
            options = {
                "scores": self._run / "weights",
                "contrast_temperature": float(loss["--contrast-temperature"]),
                "pair_contrast": float(loss["--pair-contrast"]),
                "seed": seed,
            }
        out = f"weights-{name}"
        job = partial(_reweigh, system, self._data_of(system), out=self._run / out, **options)
        return [*needed, Step(out, job, makes=[out], after=needed[-1:], reads=given(vectors))]


def _reweigh(kind: str, data: Path, *, out: Path, **options: Any) -> None:
    Reweighing(data, **options).write(kind, out)


def _first_lines(path: Path, *, out: Path, count: int) -> None:
    write_lines(out, read_lines(path)[:count])
