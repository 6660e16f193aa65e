"""Train a response generator with and without calibration, and report what changed."""

from collections.abc import Iterator
from pathlib import Path

from mlcl_plugins.workflows.dialog.evaluation.report import write_report
from mlcl_plugins.workflows.recipes.generators import PLAIN_LOSS, GeneratorSteps
from mlcl_plugins.workflows.recipes.settings import DialogSettings
from mlcl_plugins.workflows.runner.step import Step


def steps(settings: DialogSettings, run: Path) -> Iterator[Step]:
    make = GeneratorSteps(settings, run)
    yield from (make.prepare, make.binarize)

    options: list[object]
    if settings.scores == "stored":
        scoring, options = make.token_scores(), ["--weights-path", run / "weights"]
    else:
        scoring = make.calibrator()
        options = ["--calibrator-path", make.best(scoring[-1])]
        options += ["--rollout", settings.rollout, "--rollouts", settings.rollouts]
    yield from scoring
    warm = make.warm_start()
    model = make.fine_tune("model", warm, [*options, *make.loss], scoring[-1:], make.weighed_data)
    plain = make.fine_tune("plain", warm, PLAIN_LOSS)
    yield from (*([] if settings.pretrained else [warm]), model, plain)

    def respond(name: str, split: str, prefix: str = "") -> Step:
        generator, asked = model if name == "model" else plain, make.queries_of(split)
        untuned = name == "untuned"
        return make.respond(prefix + name, generator, [make.prepare], asked, untuned=untuned)

    names = ["untuned", "plain", "model"] if settings.pretrained else ["plain", "model"]
    queries, responses = make.queries_of("test"), [respond(name, "test") for name in names]
    # Only a judge can choose a model, and only one that grades can prefer the untuned one.
    candidates = (names if make.judge.grades else names[-2:]) if make.judge else []
    responses += [respond(name, "valid", "valid-") for name in candidates]
    if settings.uses_mmi():
        yield (reverse := make.reverse())
        for generator, name in ((plain, "mmi-plain"), (model, "mmi")):
            yield (tuned := make.tune_mmi(name, generator, reverse, queries=settings.tune_queries))
            label, path = f"{generator.name}-mmi", run / f"{name}.pt"
            responses.append(make.respond(label, generator, [tuned], queries, mmi_path=path))
    yield from responses

    shown = {"rollout": settings.rollout, "policy": _shown_policy(settings), "scorer": make.scorer}
    yield make.report(write_report, responses, ["summary.txt"], **shown)


def _shown_policy(settings: DialogSettings) -> str | None:
    """With a pretrained model, whose token scores the report's heat map shows."""
    if not settings.pretrained:
        return None
    if settings.scores == "fresh":
        return "model"
    return {"context": "context", "pretrained": "plain", "lstm": "warm"}[settings.policy]
