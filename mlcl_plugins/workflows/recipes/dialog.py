"""Train a response generator with and without calibration, and report what changed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from mlcl_plugins.workflows.dialog.evaluation.report import write_report
from mlcl_plugins.workflows.recipes.generators import PLAIN_LOSS, GeneratorSteps
from mlcl_plugins.workflows.recipes.settings import DialogSettings
from mlcl_plugins.workflows.runner.run_folder import keep_other_report
from mlcl_plugins.workflows.runner.step import Step, given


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
    warm = make.warm_start()
    model = make.fine_tune("model", warm, [*options, *make.loss], scoring[-1:])
    plain = make.fine_tune("plain", warm, PLAIN_LOSS)
    yield from (*scoring, *([] if settings.pretrained else [warm]), model, plain)

    queries, responses = make.queries_of("test"), []
    if settings.pretrained:
        responses.append(make.respond("untuned", plain, [make.prepare], queries, untuned=True))
    responses += [make.respond(each.name, each, [make.prepare], queries) for each in (plain, model)]
    if settings.mmi == "tuned":
        yield (reverse := make.reverse())
        for generator, name in ((plain, "mmi-plain"), (model, "mmi")):
            yield (tuned := make.tune_mmi(name, generator, reverse, queries=settings.tune_queries))
            label, path = f"{generator.name}-mmi", run / f"{name}.pt"
            responses.append(make.respond(label, generator, [tuned], queries, mmi_path=path))
    yield from responses

    keep_other_report(run, "dialog")
    report = partial(
        write_report,
        run,
        vectors=settings.vectors,
        rollout=settings.rollout,
        judge=settings.judge,
        policy=_shown_policy(settings),
        scorer=make.scorer,
        no_mmi=settings.mmi == "none",
    )
    makes = ["report.html", "metrics.json", "summary.txt"]
    yield Step("report", report, makes=makes, after=responses, reads=given(settings.vectors))


def _shown_policy(settings: DialogSettings) -> str | None:
    """With a pretrained model, whose token scores the report's heat map shows."""
    if not settings.pretrained:
        return None
    if settings.scores == "fresh":
        return "model"
    return {"context": "context", "pretrained": "plain", "lstm": "warm"}[settings.policy]
