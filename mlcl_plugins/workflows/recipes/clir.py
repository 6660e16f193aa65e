"""Build a search of a collection for each query language, and tune it.

Only the steps that tune may load torch or fairseq.
"""

import math
from collections.abc import Generator, Iterator
from functools import partial
from pathlib import Path

from mlcl_plugins.clir.serving.bundle import Bundle
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.writing import RUN_KIND, claim_folder
from mlcl_plugins.workflows.clir.search.bundle import (
    UNTUNED,
    write_bundle,
    write_joint_bundle,
    write_untuned_bundle,
)
from mlcl_plugins.workflows.clir.search.loading import is_bundle
from mlcl_plugins.workflows.recipes.clir_data import DocumentSteps, LanguageSteps
from mlcl_plugins.workflows.recipes.settings import SearchSettings
from mlcl_plugins.workflows.recipes.training import GENERATE_ALONE, fairseq_train
from mlcl_plugins.workflows.runner.resuming import BEST
from mlcl_plugins.workflows.runner.step import Command, Step, given

# The settings that are tuned for each loss.
_SETTINGS = {
    "svm": ("svm-frozen", "svm"),
    "ramp": ("ramp-frozen", "ramp"),
    "listwise": ("listwise", "listwise-grown"),
}
# A mixture's lattices let a translation grow, so the proxy must say which words are not worth it.
# All but one of its dense weights start at 0, so they take larger steps, whose noise is averaged.
_MIXED_SVM = (
    "--rival-penalty 1 --word-penalty 0 --penalty-scale 2 "
    "--lr 0.27 --adam-eps 0.033 --dense-rate 0.3 --average-updates 300"
)
_MIXED_LISTWISE = "--negatives 400 --dense-rate 2 --importance-rate 0.5 --average-updates 300"
_BATCH_SIZE = 32  # over all workers
_REPORT_FILES = "baseline.trec tuned.trec tuned.dev.trec model.pt metrics.json report.html"


def steps(settings: SearchSettings, run: Path) -> Iterator[Step]:
    documents, out = DocumentSteps(settings, run), run / "bundle"
    if settings.no_tune and is_bundle(out) and Bundle(out).setting != UNTUNED:
        raise InputError(
            f"{out} is tuned, and --no-tune would replace it with an untuned one. "
            "Drop --no-tune, choose another RUN, or move that bundle away."
        )
    languages = [LanguageSteps(documents, language) for language in settings.languages()]
    for make in languages:
        if len(languages) > 1:  # each is a run of its own, which `mlcl clir bundle` takes too
            claim_folder(make.home, kind=RUN_KIND)
        yield from make.glossary()
    yield from documents.parsed

    after = []
    if settings.no_tune:
        if settings.log or settings.clicks:
            note("--log and --clicks serve only for tuning, so --no-tune does not read them.")
        for make in languages:
            yield from (sources := make.sources())
            after.append(sources[-1])
        glossaries = [make.language.glossary for make in languages]
        job = partial(
            write_untuned_bundle,
            [make.home / "sources" for make in languages],
            out=out,
            glossaries=glossaries,
            index=run / "index",
            drop_self_matches=settings.drop_self_matches,
        )
    else:
        glossaries = []  # which the reports have built in
        for make in languages:
            after.append((yield from _tuning_steps(settings, make, languages)))
        runs = [make.home for make in languages]
        job = partial(write_joint_bundle, runs) if runs[1:] else partial(write_bundle, run)
    yield Step(
        "bundle",
        partial(job, out=out, documents=documents.path),
        makes=["bundle"],
        after=[*after, *documents.parsed],
        reads=given(*documents.reads, *glossaries),
        reading=settings.reading,
    )


def _tuning_steps(
    s: SearchSettings, make: LanguageSteps, languages: list[LanguageSteps]
) -> Generator[Step, None, Step]:
    """Returns the last one that the bundle needs."""
    home, own = make.home, make.language
    trainer = fairseq_train(home / "data", s.workers)
    prepare = yield from make.data(languages)
    yield (binarise := _binarise(make, prepare))

    losses = s.loss or (_SETTINGS if make.is_judged else ["listwise"])
    names = [name for loss in losses for name in _SETTINGS[loss]]
    if not (home / "data" / "grown.json").exists():  # as with --no-grow, or made queries
        names = [name for name in names if not name.endswith("-grown")]
    commands = {name: Command([*trainer, *_tuning(name, s, make)]) for name in names}
    trainings = [make.step(name, commands[name], [name], after=[binarise]) for name in names]
    yield from trainings

    checkpoints = [home / name / BEST for name in names]
    titled = {"documents": make.collection} if make.gathers else {}  # for the sample hits
    report = make.step(
        "report",
        partial(_report, home / "data", checkpoints, out=home, glossary=own.glossary, **titled),
        _REPORT_FILES.split(),
        after=trainings,
        reads=given(own.glossary, *(make.reads if titled else ())),
        reading=s.reading if own.glossary or titled else None,
        version=make.version,
    )
    yield from (report, _translations(make, report))
    return report


def _binarise(make: LanguageSteps, prepare: Step) -> Step:
    data = make.home / "data"
    words: list[object] = ["fairseq-preprocess", "--only-source", "-s", "source", "--destdir", data]
    for split in ("train", "valid", "test"):
        if (data / f"{split}.source").exists():
            words += [f"--{split}pref", data / split]
    makes = ["data/dict.source.txt", "data/*.source-None.*"]
    return make.step("binarise", Command(words), makes, after=[prepare], afresh=True)


def _tuning(name: str, s: SearchSettings, make: LanguageSteps) -> list[object]:
    """The options of fairseq-train for one of the settings that are tuned."""
    loss, _, variant = name.partition("-")
    if loss == "listwise":
        method, mixed = "--criterion listwise_retrieval --lr 0.1 --adam-eps 0.003", _MIXED_LISTWISE
        # Only people's labels can say where in a document their queries' words stand.
        mixed += " --learn-scoring" if make.is_judged or make.clicks else " --learn-count-power"
    else:
        method, mixed = f"--criterion structured_svm --loss {loss} --lr 0.3", _MIXED_SVM
    return [
        *("--task", "clir_tuning", "--arch", "clir_linear", *method.split()),
        *(mixed.split() if make.language.is_mixed() else []),
        *{"frozen": ["--freeze-dense"], "grown": ["--grown-lexicon"], "": []}[variant],
        *("--optimizer", "adam", "--batch-size", math.ceil(_BATCH_SIZE / s.workers)),
        *("--required-batch-size-multiple", 1, "--max-epoch", s.epochs, "--seed", s.seed),
        *("--best-checkpoint-metric", "map", "--maximize-best-checkpoint-metric"),
        *("--log-interval", 1000, "--keep-last-epochs", 1, "--save-dir", make.home / name),
        *s.train_options,
    ]


def _report(
    data: Path,
    checkpoints: list[Path],
    *,
    out: Path,
    glossary: Path | None,
    documents: Path | None = None,
) -> None:
    from mlcl_plugins.workflows.clir.evaluation.report import summary, write_report  # loads torch

    note(summary(write_report(data, checkpoints, out, glossary, documents), out))


def _translations(make: LanguageSteps, report: Step) -> Step:
    run = make.home
    split = "test" if (run / "data" / "test.source").exists() else "valid"
    words = ["fairseq-generate", run / "data", "--task", "clir_tuning", "--path", run / "model.pt"]
    job = Command(
        [*words, "--gen-subset", split, "--batch-size", 32, *GENERATE_ALONE],
        stdout=run / "translations.txt",
    )
    return make.step("translations", job, ["translations.txt"], after=[report])
