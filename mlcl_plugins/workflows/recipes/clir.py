"""Tune query translation for a collection, and report whether search got better.

Only the steps that tune may load torch or fairseq.
"""

import itertools
import math
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from xopen import xopen

from mlcl_plugins.clir.search.collection import find_queries, has_judgements, has_tuning_judgements
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.options import ReadOptions
from mlcl_plugins.workflows.clir.data.documents import write_index
from mlcl_plugins.workflows.clir.data.judge import judge_queries
from mlcl_plugins.workflows.clir.data.prepare import prepare_data
from mlcl_plugins.workflows.clir.data.queries import gather_queries, write_queries
from mlcl_plugins.workflows.clir.search.bundle import write_bundle
from mlcl_plugins.workflows.clir.translation.glossary import count_rules
from mlcl_plugins.workflows.clir.translation.lattices import write_lattices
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
    "--rival-penalty 0.9 --word-penalty 0.02 --penalty-scale 1 "
    "--lr 0.09 --adam-eps 0.1 --dense-rate 1 --average-updates 300"
)
_MIXED_LISTWISE = "--negatives 400 --dense-rate 2 --importance-rate 0.5 --average-updates 300"
_BATCH_SIZE = 32  # over all workers
_PASSAGES = 8
_REPORT_FILES = "baseline.trec tuned.trec tuned.dev.trec model.pt metrics.json report.html"


def steps(settings: SearchSettings, run: Path) -> Iterator[Step]:
    s, make = settings, _DataSteps(settings, run)
    trainer = fairseq_train(run / "data", s.workers)
    is_judged = has_tuning_judgements(s.collection)
    gathers = bool(s.log or s.clicks or not is_judged)  # judgements alone need no gathering
    translates = s.is_mixed() or not s.candidates
    idle = [name for name in ("teacher", "retrieved", "passages") if getattr(s, name)]
    if idle and not gathers:
        raise InputError(f"--{idle[0]} has nothing to judge. Give unjudged queries with --log.")

    if s.glossary:
        yield make.glossary(s.glossary)
    queries, index = make.queries(gathers=gathers), make.index()
    before = [index]
    if translates:
        before.append(make.lattices(queries, index))
    if gathers:
        before.append(make.judge([queries, *before]))
    if gathers or translates:
        yield queries
    prepare = make.prepare(before, gathers=gathers)
    yield from (*before, prepare)
    yield (binarise := _binarise(run / "data", prepare))

    losses = s.loss or (_SETTINGS if is_judged else ["listwise"])
    names = [name for loss in losses for name in _SETTINGS[loss]]
    if not (run / "data" / "grown.json").exists():  # as with --no-grow, or made queries
        names = [name for name in names if not name.endswith("-grown")]
    commands = {name: Command([*trainer, *_tuning(name, s, run, is_judged)]) for name in names}
    trainings = [Step(name, commands[name], makes=[name], after=[binarise]) for name in names]
    yield from trainings

    checkpoints = [run / name / BEST for name in names]
    titled = {"documents": s.collection} if gathers else {}  # for the report's sample hits
    report = Step(
        "report",
        partial(_report, run / "data", checkpoints, out=run, glossary=s.glossary, **titled),
        makes=_REPORT_FILES.split(),
        after=trainings,
        reads=given(s.glossary, *titled.values()),
        reading=s.reading if s.glossary or titled else None,
        version=make.version,
    )
    bundle = partial(write_bundle, run, out=run / "bundle", documents=s.collection)
    yield from (report, _translations(run, report))
    reads = [s.collection]
    yield Step("bundle", bundle, makes=["bundle"], after=[report], reads=reads, reading=s.reading)


class _DataSteps:
    """Makes the steps that lead from the user's files to RUN/data."""

    def __init__(self, settings: SearchSettings, run: Path) -> None:
        s = self._settings = settings
        self._run = run
        self._step = partial(Step, reading=s.reading)
        self._analysis: dict[str, Any] = {"doc_lang": s.doc_lang, "pretokenized": s.pretokenized}
        self._languages: dict[str, Any] = self._analysis | {"query_lang": s.query_lang}
        self._indexing: dict[str, Any] = {"stopwords": s.stopwords, "no_stopwords": s.no_stopwords}
        self._indexing |= {"bm25_k1": s.bm25_k1, "bm25_b": s.bm25_b}
        self._decoder: dict[str, Any] = {"weights": s.weights, "format": s.format}
        self._decoder |= {"plf_probabilities": s.plf_probabilities}
        self._files = given(s.collection, s.stopwords, *_weight_files(s.weights))
        # Since version 2, a mixture scores fields, and a log's rare words are not stored.
        has_own_log = find_queries(s.collection) and not has_tuning_judgements(s.collection)
        self.version = 2 if s.is_mixed() or s.log or s.clicks or has_own_log else 1

    def glossary(self, path: Path) -> Step:
        """Only the report uses it, which is too late to hear of a fault."""
        return self._step("glossary", partial(count_rules, path, **self._languages), reads=[path])

    def index(self) -> Step:
        s, out = self._settings, self._run / "index"
        job = partial(write_index, s.collection, out=out, **self._analysis, **self._indexing)
        job, reads = partial(job, structured=s.is_mixed()), given(s.collection, s.stopwords)
        return self._step("index", job, makes=["index"], reads=reads, version=self.version)

    def queries(self, *, gathers: bool) -> Step:
        s = self._settings
        write = partial(gather_queries, log=s.log, clicks=s.clicks) if gathers else write_queries
        job = partial(write, s.collection, out=self._run / "queries")
        reads = given(s.collection, s.log, s.clicks)
        # Version 1 split test judgements for tuning, if there were no other labels.
        version = 2 if gathers and has_judgements(s.collection) and not (s.log or s.clicks) else 1
        return self._step("queries", job, makes=["queries"], reads=reads, version=version)

    def lattices(self, queries: Step, index: Step) -> Step:
        s, run = self._settings, self._run
        job = partial(write_lattices, run / "queries", out=run / "candidates", **self._languages)
        step = partial(self._step, "lattices", makes=["candidates"])
        if not s.is_mixed():
            job, reading = (
                partial(job, parallel=s.parallel, mix=False),
                ReadOptions(s.reading.encoding),
            )
            return step(job, after=[queries], reads=given(*s.parallel), reading=reading)
        job = partial(
            job,
            mix=True,
            parallel=s.parallel,
            dictionaries=s.dictionary,
            memories=s.memory,
            encoder=s.encoder,
            candidates=s.candidates,
            documents=s.collection,
            index=run / "index",
            **(self._decoder if s.candidates else {}),
        )
        reads = given(*s.parallel, *s.dictionary, *s.memory, s.candidates, *self._files)
        return step(job, after=[queries, index], reads=reads, version=self.version)

    def judge(self, after: Sequence[Step]) -> Step:
        """RUN/vectors is no result, so it outlasts a change of the input."""
        s, (translations, reads) = self._settings, self._translations()
        job = partial(
            judge_queries,
            self._run / "queries",
            out=self._run / "labels",
            documents=s.collection,
            teacher=s.teacher or s.encoder,
            retrieved=s.retrieved,
            max_passages=s.passages or _PASSAGES,
            **self._analysis | translations,
        )
        # Version 1 cut passages by bytes, and made no queries beside a log.
        return self._step("judge", job, makes=["labels"], after=after, reads=reads, version=2)

    def prepare(self, after: Sequence[Step], *, gathers: bool) -> Step:
        s, (translations, reads) = self._settings, self._translations()
        job = partial(
            prepare_data,
            s.collection,
            out=self._run / "data",
            labels=self._run / "labels" if gathers else None,
            no_pairs=s.no_pairs,
            no_grow=s.no_grow,
            **self._languages | self._indexing | translations,
        )
        return self._step(
            "prepare", job, makes=["data"], after=after, reads=reads, version=self.version
        )

    def _translations(self) -> tuple[dict[str, Any], list[Path]]:
        """The options with which a step searches with the translations, and the files it reads."""
        s = self._settings
        own = None if s.is_mixed() else s.candidates
        options = {"candidates": own or self._run / "candidates", "index": self._run / "index"}
        # A mixture has read the user's candidates already, and its own need no description.
        plain = {"weights": (), "format": None, "plf_probabilities": False}
        decoder = plain if s.is_mixed() and s.candidates else self._decoder
        searching = {"drop_self_matches": s.drop_self_matches}
        return options | decoder | searching, given(*self._files, own)


def _binarise(data: Path, prepare: Step) -> Step:
    words: list[object] = ["fairseq-preprocess", "--only-source", "-s", "source", "--destdir", data]
    for split in ("train", "valid", "test"):
        if (data / f"{split}.source").exists():
            words += [f"--{split}pref", data / split]
    makes = ["data/dict.source.txt", "data/*.source-None.*"]
    return Step("binarise", Command(words), makes=makes, after=[prepare], afresh=True)


def _tuning(name: str, s: SearchSettings, run: Path, is_judged: bool) -> list[object]:
    """The options of fairseq-train for one of the settings that are tuned."""
    loss, _, variant = name.partition("-")
    if loss == "listwise":
        method, mixed = "--criterion listwise_retrieval --lr 0.1 --adam-eps 0.003", _MIXED_LISTWISE
        # Only people's labels can say where in a document their queries' words stand.
        mixed += " --learn-scoring" if is_judged or s.clicks else " --learn-count-power"
    else:
        method, mixed = f"--criterion structured_svm --loss {loss} --lr 0.3", _MIXED_SVM
    return [
        *("--task", "clir_tuning", "--arch", "clir_linear", *method.split()),
        *(mixed.split() if s.is_mixed() else []),
        *{"frozen": ["--freeze-dense"], "grown": ["--grown-lexicon"], "": []}[variant],
        *("--optimizer", "adam", "--batch-size", math.ceil(_BATCH_SIZE / s.workers)),
        *("--required-batch-size-multiple", 1, "--max-epoch", s.epochs, "--seed", s.seed),
        *("--best-checkpoint-metric", "map", "--maximize-best-checkpoint-metric"),
        *("--log-interval", 1000, "--keep-last-epochs", 1, "--save-dir", run / name),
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


def _translations(run: Path, report: Step) -> Step:
    split = "test" if (run / "data" / "test.source").exists() else "valid"
    words = ["fairseq-generate", run / "data", "--task", "clir_tuning", "--path", run / "model.pt"]
    job = Command(
        [*words, "--gen-subset", split, "--batch-size", 32, *GENERATE_ALONE],
        stdout=run / "translations.txt",
    )
    return Step("translations", job, makes=["translations.txt"], after=[report])


def _weight_files(weights: Sequence[Path]) -> Iterator[Path]:
    """Each of them, and the further files of weights that a moses.ini names."""
    for path in filter(Path.is_file, weights):
        with xopen(path, "rb", threads=0) as stream:
            lines = os.fsdecode(stream.read().replace(b"\0", b"")).splitlines()  # UTF-16 has zeros
        section = itertools.dropwhile(lambda line: not line.startswith("[weight-file]"), lines)
        names = itertools.takewhile(lambda line: not line.startswith("["), list(section)[1:])
        yield from (path, *filter(Path.is_file, (path.parent / name for name in names)))
