"""The steps that the two dialogue recipes share."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from mlcl_plugins.dialog import CHAT_LOSS, LSTM_LOSS, TASK_LOSS
from mlcl_plugins.dialog.calibrator.judge_names import judge_files
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT
from mlcl_plugins.dialog.data.exact import EXACT_SUFFIX, exact_pairs
from mlcl_plugins.dialog.data.logs import Reading
from mlcl_plugins.dialog.weighting.copying import copying_is_usual
from mlcl_plugins.files.errors import InputError, note
from mlcl_plugins.files.reading import read_json
from mlcl_plugins.files.writing import MANIFEST, write_lines
from mlcl_plugins.workflows.dialog import prepare
from mlcl_plugins.workflows.dialog.evaluation.report_judge import ReportJudge
from mlcl_plugins.workflows.dialog.generation.respond import respond_to_file
from mlcl_plugins.workflows.dialog.generation.tune_mmi import tune_mmi
from mlcl_plugins.workflows.dialog.scoring.teach import teach
from mlcl_plugins.workflows.dialog.weighting import weigh
from mlcl_plugins.workflows.dialog.weighting.best_answers import BEST_DATA, write_best_answers
from mlcl_plugins.workflows.dialog.weighting.reverse_judge import REVERSE
from mlcl_plugins.workflows.dialog.weighting.weigh_context import weigh_by_context
from mlcl_plugins.workflows.recipes.presets import PRESETS, schedules
from mlcl_plugins.workflows.recipes.settings import GeneratorSettings
from mlcl_plugins.workflows.recipes.training import fairseq_train
from mlcl_plugins.workflows.runner.resuming import BEST
from mlcl_plugins.workflows.runner.run_folder import keep_other_report
from mlcl_plugins.workflows.runner.step import Command, Step, given

PLAIN_LOSS = ("--keyword-weight", "0")
_REVERSE_LAYERS = ("--top-layers", "8")  # enough to give back a query, in two thirds of the time
# The calibrated model alone gets these. The warm start and the plain model get the other options
# of fairseq-train too, since they must match it in architecture and updates.
_LOSS_FLAGS = (
    *("--token-weights", "--contrast-temperature", "--pair-contrast"),
    *("--nll-weight", "--rc-weight", "--keyword-weight", "--echo-weight", "--end-weight"),
)


class GeneratorSteps:
    """Makes steps, which the recipe then yields. Those that train need the data to be prepared."""

    def __init__(self, settings: GeneratorSettings, run: Path) -> None:
        self._settings, self._run, self.data = settings, run, run / "data"
        self._preset = PRESETS[settings.preset]
        self.shared_options, self._loss_options = _split_train_options(settings.train_options)
        self.plans = schedules(settings)
        self.teacher = settings.chosen_teacher()
        # Without rollouts, a teacher or the reverse model scores the pairs, and no CNN is trained.
        has_scorer = settings.weighs_by_context() and settings.teacher != "none"
        self.scorer = (self.teacher or REVERSE) if has_scorer else None
        # The pairs that RUN/weights scores, and that the calibrated model learns.
        self.weighed_data = run / BEST_DATA if settings.grades_samples() else self.data
        self._teacher_file = judge_files(self.teacher) if self.teacher else []
        self._teacher_version = 2 if self.teacher == DEFAULT else 1  # it stands for no file
        teachers = [self.teacher, run / "calibrator" / BEST]
        self.judge = ReportJudge(settings.judge, teachers) if settings.judge else None
        base = settings.pretrained
        self._base_folder = [Path(base)] if base and Path(base).is_dir() else []
        self._precision: dict[str, Any] = {"precision": settings.precision} if base else {}
        self.prepare = self._prepare()
        self.binarize = self._binarize()

    @cached_property
    def loss(self) -> list[str]:
        """The calibrated model's options."""
        default = LSTM_LOSS
        if self._settings.pretrained:
            default = TASK_LOSS if self._may_copy else CHAT_LOSS
        return [*default.split(), *self._loss_options]

    @cached_property
    def _may_copy(self) -> bool:
        return copying_is_usual(list(exact_pairs(self.weighed_data, "train")))

    def _trainer(self, data: Path) -> list[object]:
        return [*fairseq_train(data, self._settings.workers), "--seed", self._settings.seed]

    def best(self, training: Step) -> Path:
        return self._run / training.name / BEST

    def queries_of(self, split: str) -> Path:
        """The file to answer. It has the earlier turns, if the data does."""
        is_exact = self._settings.pretrained or "history" in read_json(self.data / MANIFEST)
        return self.data / (f"{split}.exact.jsonl" if is_exact else f"{split}.raw.query")

    @property
    def _preparing(self) -> prepare.Settings:
        s = self._settings
        return prepare.Settings(
            lang=s.lang,
            keep_case=s.keep_case,
            bpe=s.bpe,
            max_length=s.max_length or (None if s.pretrained else prepare.MAX_LENGTH),
            pretrained=s.pretrained,
            max_context_tokens=s.max_context_tokens,
            quality_range=s.quality_range,
            valid_size=s.valid_size,
            test_size=s.test_size,
            seed=s.seed,
            reading=Reading(history=s.history, responder=s.responder, skip_bad=s.skip_bad),
        )

    def _prepare(self) -> Step:
        s = self._settings
        job = partial(
            _prepare, s.pairs, out=self.data, valid=s.valid, test=s.test, settings=self._preparing
        )
        reads = [*given(s.pairs, s.valid, s.test), *self._base_folder]
        version = 2 if s.pretrained else 1
        return Step("prepare", job, makes=["data"], reads=reads, reading=s.reading, version=version)

    def _binarize(self) -> Step:
        # Subwords bound the vocabulary already.
        size = self._settings.words or (-1 if self._settings.bpe else self._preset.words)
        return _binarizing("binarize", self.data, ["--nwordssrc", size], self.prepare)

    def calibrator(self) -> list[Step]:
        """The teacher's step, if there is one, and then the calibrator's."""
        s, preset, taught = self._settings, self._preset, []
        words = [
            *self._trainer(self.data),
            *("--task", "rank_calibration", "--arch", "rank_calibrator"),
            *("--criterion", "multi_level_contrastive"),
            *("--embed-dim", preset.calibrator_dim, "--filters", preset.calibrator_filters),
            *self.plans["calibrator"].train_options(self.data),
            *("--save-dir", self._run / "calibrator"),
        ]
        if self.teacher:
            out, teacher = self._run / "teacher", Path(self.teacher)
            job = partial(teach, self.data, out=out, calibrator=teacher, max_pairs=s.teacher_pairs)
            taught = [
                Step(
                    "teacher",
                    job,
                    makes=["teacher"],
                    after=[self.binarize],
                    reads=self._teacher_file,
                    version=self._teacher_version,
                )
            ]
            words += ["--teacher-path", out]
        # A pretrained model can copy, which is a fault unless the log's answers do so too.
        if s.partial_echoes or (not self._may_copy if s.pretrained else self.teacher):
            words += ["--partial-echoes"]
        if s.word_vectors:
            words += ["--word-vectors", s.word_vectors]
        after, reads = [self.binarize, *taught], given(s.word_vectors)
        training = Step(
            "calibrator", Command(words), makes=["calibrator"], after=after, reads=reads
        )
        return [*taught, training]

    def warm_start(self, name: str = "warm", options: Sequence[str] = ()) -> Step:
        """Plain likelihood, since rollouts from an untrained model are noise."""
        shared = [] if self._settings.pretrained else self.shared_options
        return self._lstm(name, "warm", [*shared, *PLAIN_LOSS, *options], [self.binarize])

    def fine_tune(
        self,
        name: str,
        warm: Step,
        options: Sequence[object],
        after: Sequence[Step] = (),
        data: Path | None = None,
    ) -> Step:
        """A pretrained model is its own warm start, and `warm` is not used."""
        if self._settings.pretrained:
            return self._pretrained(name, "fine", options, after, data)
        start = ["--finetune-from-model", self.best(warm), *self.shared_options]
        return self._lstm(name, "fine", [*start, *options], [warm, *after])

    def reverse(self) -> Step:
        if self._settings.pretrained:
            return self._pretrained("reverse", "reverse", ["--reverse"], [])
        return self._lstm("reverse", "reverse", ["--reverse", "--num-keywords", 0], [self.binarize])

    def _lstm(self, name: str, plan: str, options: Sequence[object], after: Sequence[Step]) -> Step:
        if self._settings.pretrained:  # then it only rolls out, and need not read every long answer
            options = [*options, "--skip-invalid-size-inputs-valid-test"]
        job = self._training(name, plan, self._preset.arch, options, self.data)
        return Step(name, job, makes=[name], after=after)

    def _pretrained(
        self,
        name: str,
        plan: str,
        options: Sequence[object],
        after: Sequence[Step],
        data: Path | None = None,
    ) -> Step:
        base = ["--pretrained", self._settings.pretrained, "--precision", self._settings.precision]
        base += _REVERSE_LAYERS if plan == "reverse" else []
        job = self._training(
            name, plan, "hf_causal_lm", [*base, *self.shared_options, *options], data or self.data
        )
        return Step(name, job, makes=[name], after=[self.binarize, *after], reads=self._base_folder)

    def _training(
        self, name: str, plan: str, arch: str, options: Sequence[object], data: Path
    ) -> Command:
        """The best checkpoint is the last, so that the systems compared have had equal updates."""
        schedule = self.plans[plan]
        if schedule.by_conversation and not self._settings.batch_size:
            schedule = schedule.in_conversations(data)
        words = [
            *self._trainer(data),
            *("--task", "contrastive_dialog", "--arch", arch),
            *("--criterion", "token_calibrated_nll", "--sentence-avg", "--clip-norm", 25),
            *schedule.train_options(data),
            *("--best-checkpoint-metric", "num_updates", "--maximize-best-checkpoint-metric"),
            *("--save-dir", self._run / name),
        ]
        return Command([*words, *options])

    def token_scores(self) -> list[Step]:
        """The steps that lead to RUN/weights, by the policy that the settings name."""
        s, out = self._settings, self._run / "weights"
        if s.weighs_by_context():
            return self._context_scores(out)
        steps = self.calibrator()
        policy, calibrator = self.policy(), steps[-1]
        precision = s.precision if policy.name != "warm" else "auto"
        rollouts = weigh.Settings(
            rollout=s.rollout,
            rollouts=s.rollouts,
            subset=s.subset,
            precision=precision,
            seed=s.seed,
        )
        models = self.best(policy), self.best(calibrator)
        rolls = partial(
            weigh.weigh, *models, self.data, out=out, settings=rollouts, workers=s.workers
        )
        return [
            *steps,
            policy,
            Step("weights", rolls, makes=["weights"], after=[policy, calibrator]),
        ]

    def _context_scores(self, out: Path) -> list[Step]:
        s = self._settings
        if self.teacher:
            steps, scorer = self._best_answers() if s.grades_samples() else [], Path(self.teacher)
        else:
            steps = [self.reverse()] if self.scorer else self.calibrator()
            scorer = self.best(steps[-1])
        job = partial(
            weigh_by_context,
            str(s.pretrained),
            scorer,
            self.weighed_data,
            out=out,
            **self._precision,
        )
        after, reads = steps[-1:] or [self.binarize], [*self._teacher_file, *self._base_folder]
        return [
            *steps,
            Step("weights", job, makes=["weights"], after=after, reads=reads, version=2),
        ]

    def _best_answers(self) -> list[Step]:
        """The steps to a second DATA, in which the plain model's samples replace worse answers."""
        s, plain, log = self._settings, self.plain(), self._run / f"{BEST_DATA}.jsonl"
        job = partial(
            write_best_answers,
            self.best(plain),
            Path(str(self.teacher)),
            self.data,
            out=log,
            scores=self._run / "weights",
            samples=s.samples,
            precision=s.precision,
            seed=s.seed,
        )
        sampling = Step("samples", job, makes=[log.name], after=[plain], reads=self._teacher_file)
        held_out = {split: self.data / f"{split}.{EXACT_SUFFIX}" for split in ("valid", "test")}
        as_prepared = replace(self._preparing, reading=Reading(history=s.history, is_prepared=True))
        job = partial(_prepare, log, out=self.weighed_data, **held_out, settings=as_prepared)
        prepared = Step("prepare-best", job, makes=[BEST_DATA], after=[sampling])
        words = ["--srcdict", self.data / "dict.query.txt"]
        binarized = _binarizing("binarize-best", self.weighed_data, words, prepared)
        return [plain, sampling, prepared, binarized]

    def plain(self) -> Step:
        """The plainly tuned pretrained model, under the name that the recipe gives it."""
        name = "plain" if self._settings.recipe == "dialog" else "plain.1"
        return self._pretrained(name, "fine", PLAIN_LOSS, [])

    def policy(self) -> Step:
        """The generator that rolls out: the LSTM's warm start, or the plainly tuned model."""
        if self._settings.pretrained and self._settings.policy == "pretrained":
            return self.plain()
        return self.warm_start()

    def tune_mmi(self, name: str, model: Step, reverse: Step, *, queries: int) -> Step:
        """RUN/NAME.pt is the reverse model, with weights tuned for `model`."""
        paths, out = (self.best(model), self.best(reverse), self.data), self._run / f"{name}.pt"
        job = partial(_tune_mmi, *paths, out=out, max_queries=queries, **self._precision)
        return Step(f"tune-{name}", job, makes=[out.name], after=[model, reverse])

    def respond(
        self, name: str, model: Step, after: Sequence[Step], queries: Path, **options: Any
    ) -> Step:
        out = f"responses/{name}.txt"
        options |= self._precision
        job = partial(_respond, self.best(model), input=queries, out=self._run / out, **options)
        makes = [out, f"responses/{name}.jsonl"]
        return Step(f"respond-{name}", job, makes=makes, after=[model, *after], version=2)

    def report(
        self, write: Callable, after: list[Step], more: Sequence[str] = (), **options: Any
    ) -> Step:
        """On the responses of the steps that it comes after. It may make `more` files."""
        keep_other_report(self._run, self._settings.recipe)
        names, vectors = [s.name.removeprefix("respond-") for s in after], self._settings.vectors
        job = partial(write, self._run, names, vectors=vectors, judge=self.judge, **options)
        makes = ["report.html", "metrics.json", *more]
        reads = [*given(vectors), *(self.judge.files if self.judge else [])]
        return Step("report", job, makes=makes, after=after, reads=reads, version=2)


def _binarizing(name: str, data: Path, options: Sequence[object], after: Step) -> Step:
    words: list[object] = ["fairseq-preprocess", "-s", "query", "-t", "response"]
    words += ["--joined-dictionary", *options, "--destdir", data]
    for split in ("train", "valid", "test"):
        words += [f"--{split}pref", data / split]
    files = ("dict.query.txt", "dict.response.txt", "*.query-response.*")
    makes = [f"{data.name}/{file}" for file in files]
    return Step(name, Command(words), makes=makes, after=[after], afresh=True)


def _prepare(pairs: Path, **options: Any) -> None:
    note("\n".join(prepare.prepare(pairs, **options)))


def _tune_mmi(model: Path, reverse: Path, data: Path, **options: Any) -> None:
    note(str(tune_mmi(model, reverse, data, beam=None, **options)))


def _respond(
    model: Path, *, input: Path, out: Path, beam: int | None = None, **options: Any
) -> None:
    answers = respond_to_file(model, input, nbest=1, beam=beam, **options)
    texts = [responses[0].text.replace("\0", " ") for _, responses in answers]
    write_lines(out.with_suffix(".jsonl"), map(json.dumps, texts))
    write_lines(out, (" ".join(text.splitlines()) for text in texts))


def _split_train_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those for every generator, and those of the calibrated model's loss."""
    shared, loss = [], []
    remaining = iter(words)
    for word in remaining:
        if word not in _LOSS_FLAGS:
            shared.append(word)
        elif (value := next(remaining, None)) is None:
            raise InputError(f"{word} needs a value. See --help.")
        else:
            loss += [word, value]
    return shared, loss
