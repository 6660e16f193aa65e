"""The settings of each recipe. Each field is the option of the same name of `mlcl recipe`.

A field without `help` is an option of the half's `prepare` command, which describes it.
"""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

from mlcl_plugins.dialog.calibrator.judge_names import judge_files, names_code, names_reward_model
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, ENCODERS
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.files.extras import require_extra
from mlcl_plugins.files.options import ReadOptions
from mlcl_plugins.text.languages import LANGUAGE_TAG
from mlcl_plugins.workflows.dialog.evaluation.systems import DEFAULT_SYSTEMS, TRAINING_ORDER
from mlcl_plugins.workflows.recipes.query_languages import Language, query_languages, split_code
from mlcl_plugins.workflows.runner.step import leaves

Parallel = Sequence[tuple[Path, Path]]
_PARALLEL = "Sentences and their translations, line for line"
# The options of the retrieval recipe whose values may start with CODE=.
_BY_LANGUAGE = (
    "parallel",
    "dictionary",
    "memory",
    "encoder",
    "candidates",
    "weights",
    "glossary",
    "log",
    "clicks",
)


def _option(default: object, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class RecipeSettings:
    recipe: ClassVar[str]  # the module with its steps
    family: ClassVar[str]  # recipes of one family can share a RUN

    seed: int = _option(1, "Random seed.")
    workers: int = _option(1, "Training processes, one for each GPU if any.")
    reading: ReadOptions = ReadOptions()
    train_options: Sequence[str] = ()  # further words for fairseq-train

    def inputs(self) -> list[Path]:
        return [value for value in leaves(list(vars(self).values())) if isinstance(value, Path)]

    def trains(self) -> bool:
        return True

    def check(self) -> None:
        if self.trains():
            require_extra("train")
        for flag in (word.partition("=")[0] for word in self.train_options):
            if flag in ("--calibrator-path", "--weights-path", "--save-dir"):
                raise InputError(f"the recipe sets {flag} itself. Drop it.")


@dataclass(frozen=True)
class GeneratorSettings(RecipeSettings):
    """What both dialogue recipes take."""

    family = "dialog"

    pairs: Path
    _: KW_ONLY
    preset: Literal["tiny", "small", "paper"] = _option(
        "small", "Size of the LSTM and the calibrator."
    )
    pretrained: str | None = _option(None, "Fine-tune this causal language model.")
    policy: Literal["lstm", "pretrained", "context"] = _option(
        "context",
        "With --pretrained: whose rollouts weigh the words, or their gain from the context.",
    )
    precision: Literal["auto", "fp32", "bf16"] = _option(
        "auto", "With --pretrained; auto is bf16 where the hardware has it."
    )
    words: int | None = _option(None, "Vocabulary size. [default: by preset; unlimited with --bpe]")
    vectors: Path | None = _option(None, "Word vectors for the report's embedding metrics.")
    judge: str | Callable[[Any], Any] | None = _option(
        None,
        "What scores the answers in the report: a checker (FILE.py:FUNCTION), a reward model, "
        "`default` or a calibrator's file. A sentence encoder scores only their relevance.",
    )
    word_vectors: Path | None = _option(None, "Pretrained word vectors for the calibrator.")
    teacher: str | None = _option(
        None,
        "What grades answers in training: FILE.py:FUNCTION, a reward model, `default`, a file of "
        "`calibrate`, or `none` for a CNN that learns from PAIRS. [default: with --pretrained, "
        "the reverse model; else none]",
    )
    samples: int = _option(
        4,
        "With --pretrained: the model's own answers to a query that a checker or reward model "
        "grades, to replace worse ones.",
    )
    teacher_pairs: int = _option(10_000, "How many pairs the teacher scores.")
    partial_echoes: bool = _option(False, "Give shared words no credit, as with a teacher.")
    rollout: Literal["token", "prefix"] = _option("token", "Where a sample starts.")
    rollouts: int = _option(2, "Samples for each token.")
    subset: int | None = _option(3000, "Pairs to roll out; a small network predicts the rest.")
    warm_epochs: float | None = _option(None, "Epochs of the warm start; any may be a fraction.")
    epochs: float | None = _option(None, "Epochs of fine-tuning.")
    reverse_epochs: float | None = _option(
        None, "Epochs of the reverse model. [default: as the warm start; if pretrained, --epochs]"
    )
    calibrator_epochs: float = _option(3, "Epochs of the calibrator.")
    batch_size: int | None = _option(
        None,
        "Pairs on each worker. [default: 64 in all; if pretrained, conversations with 16 answers]",
    )
    valid: Path | None = None
    test: Path | None = None
    lang: str | None = None
    keep_case: bool = False
    bpe: int | None = None
    max_length: int | None = None
    max_context_tokens: int | None = None
    quality_range: tuple[float, float] | None = None
    valid_size: int = 1000
    test_size: int = 1000
    history: int | None = None
    responder: str | None = None
    skip_bad: bool = False

    def weighs_by_context(self) -> bool:
        """Then there are no rollouts, for which alone the CNN calibrator is needed."""
        return bool(self.pretrained) and self.policy == "context"

    def chosen_teacher(self) -> str | None:
        return None if self.teacher == "none" else self.teacher

    def grades_samples(self) -> bool:
        """A calibrator does not know a right answer from a wrong one, so it chooses none."""
        teacher = self.chosen_teacher()
        knows = teacher and (names_code(teacher) or names_reward_model(teacher))
        return bool(self.samples and knows) and self.weighs_by_context()

    def check(self) -> None:
        super().check()
        teacher = self.chosen_teacher()
        if teacher and not (
            teacher == DEFAULT or judge_files(teacher) or names_reward_model(teacher)
        ):
            raise InputError(
                f"--teacher {teacher} is no file. Give `default`, `none`, a calibrator that "
                "`mlcl dialog calibrate` wrote, a reward model or FILE.py:FUNCTION."
            )
        # A model goes by its name's last part, which a folder with a copy of it has too.
        judge = self.judge and Path(str(self.judge)).name
        if teacher == DEFAULT and judge in [Path(name).name for name in ENCODERS]:
            raise InputError("the judge taught the calibrator. Choose another.")
        if self.pretrained and judge == Path(self.pretrained).name:
            raise InputError("the judge is the model that is tuned. Choose another.")


@dataclass(frozen=True, kw_only=True)
class DialogSettings(GeneratorSettings):
    """Train a response generator with and without calibration, and report what changed.

    PAIRS is a chat log, or a table with the columns query, response, [quality, dialogue].
    RUN gets data/, {calibrator,plain,model,reverse}/checkpoint_best.pt, mmi.pt, metrics.json and
    report.html. A rerun goes on where it stopped, and redoes what a changed input or option
    affects.

    --pretrained NAME fine-tunes a language model in place of the LSTM; see
    docs/guides/pretrained.md. For the paper's literal Eq. 12, end with `-- --token-weights paper`.
    """

    recipe = "dialog"

    scores: Literal["stored", "fresh"] = _option("stored", "Roll out once, or every update.")
    mmi: Literal["tuned", "none"] | None = _option(
        None, "Whether to decode with MMI too. [default: tuned; none with --pretrained]"
    )
    tune_queries: int = _option(500, "Validation queries for tuning MMI.")

    def weighs_by_context(self) -> bool:
        return super().weighs_by_context() and self.scores == "stored"

    def uses_mmi(self) -> bool:
        return self.mmi == "tuned" if self.mmi else not self.pretrained


@dataclass(frozen=True, kw_only=True)
class CompareSettings(GeneratorSettings):
    """Compare the method with the paper's baselines and ablations, and with controls.

    RUN gets report.html and metrics.json. The systems share their data, number of updates, warm
    starts, calibrator and rollouts. A rerun goes on where it stopped, and can add systems or seeds.
    Systems that need ratings are n/a without them.
    """

    recipe = "compare"

    systems: Sequence[str] = _option(
        DEFAULT_SYSTEMS,
        f"Which to train, by default all but pairs, filtered and dft: {', '.join(TRAINING_ORDER)}.",
    )
    seeds: int = _option(3, "Fine-tuning seeds for plain, default and the controls.")
    beam: int = _option(1, "Beam size without MMI.")
    mmi: Sequence[str] = _option(
        ("plain", "default"), "Systems to decode with MMI too, or none. [default: plain,default]"
    )
    mmi_queries: int = _option(500, "Queries for tuning MMI, and for testing it.")
    split: Literal["valid", "test"] = _option("test", "Where to evaluate; choose on valid.")


@dataclass(frozen=True)
class SearchSettings(RecipeSettings):
    """Build a search of documents for queries in other languages, and tune it.

    COLLECTION is a table or a folder of documents, and may have queries and judgements. Give any
    mix of --dictionary, --memory, --parallel, --encoder and --candidates; with none, the default
    encoder translates. With several query languages, put CODE= before a path, as in
    --dictionary de=FILE. Without judgements, --clicks and a teacher's labels of a --log stand in.

    RUN gets a bundle to search with, and from tuning report.html, metrics.json, model.pt,
    baseline.trec and tuned.trec (for several languages, in RUN/CODE). A rerun goes on where it
    stopped.
    """

    recipe = family = "clir"

    collection: Path
    _: KW_ONLY
    query_lang: Sequence[str] = _option((), "A language of the queries, such as de; repeatable.")
    no_tune: bool = _option(False, "Write the bundle from the sources alone, in seconds.")
    parallel: Parallel = _option((), f"{_PARALLEL}; repeatable.")
    dictionary: Sequence[Path] = _option((), "A bilingual one; repeatable.")
    memory: Sequence[Path] = _option(
        (), "A TMX, XLIFF, PO or MO file, or a folder of them; repeatable."
    )
    encoder: Sequence[str] = _option((), "A multilingual sentence encoder.")
    candidates: Sequence[Path] = _option((), "A folder of your own translator's output.")
    mix: bool | None = _option(
        None,
        "--no-mix trains a conventional translator on --parallel alone. "
        "[default: a mixture, except of --candidates alone]",
    )
    glossary: Sequence[Path] = _option((), "Terms to pin, ban or keep.")
    clicks: Sequence[Path] = _option((), "A table of query, document, clicks, position.")
    log: Sequence[Path] = _option((), "Unjudged queries, for the teacher to judge.")
    teacher: str | None = _option(None, "The encoder that judges. [default: --encoder]")
    retrieved: int | None = _option(None, "It encodes only each query's N best documents by BM25.")
    passages: int | None = _option(None, "It reads this many of each document. [default: 8]")
    loss: Sequence[Literal["svm", "ramp", "listwise"]] = _option(
        (), "Try only this; repeatable. [default: all; listwise without judgements]"
    )
    epochs: int = _option(8, "Epochs of each setting.")
    doc_lang: str = "en"
    pretokenized: bool = False
    stopwords: Path | None = None
    no_stopwords: bool = False
    bm25_k1: float = 1.2
    bm25_b: float = 0.75
    weights: Sequence[Path] = ()
    format: str | None = None
    plf_probabilities: bool = False
    no_pairs: bool = False
    no_grow: bool = False
    drop_self_matches: bool = False

    def languages(self) -> list[Language]:
        options = {name: getattr(self, name) for name in _BY_LANGUAGE}
        return query_languages(self.query_lang, options, self.doc_lang, self.mix)

    def inputs(self) -> list[Path]:
        sources = (split_code(value)[1] for name in _BY_LANGUAGE for value in getattr(self, name))
        values = leaves([self.collection, self.stopwords, *sources])
        return [value for value in values if isinstance(value, Path)]

    def trains(self) -> bool:
        return not self.no_tune

    def check(self) -> None:
        super().check()
        for tag in self.query_lang:
            if not LANGUAGE_TAG.fullmatch(tag):
                raise InputError(f"'{tag}' is no language code. Give one such as de or zh.")
        for own in (languages := self.languages()):
            has_other = own.dictionary or own.memory or own.encoder
            if not own.is_mixed() and (has_other or bool(own.parallel) == bool(own.candidates)):
                raise InputError("--no-mix takes --parallel or --candidates alone. Drop it.")
            if self.no_tune and (own.candidates or not own.is_mixed()):
                raise InputError("--no-tune takes neither --candidates nor --no-mix. Drop one.")
            if self.no_tune and not own.has_own_source():
                code = f"{own.code}=" if len(languages) > 1 else ""
                raise InputError(
                    f"--no-tune needs a source of translations. Give --dictionary {code}FILE, "
                    "or --memory, --parallel or --encoder."
                )
            if len(languages) > 1 and not own.is_mixed():
                raise InputError(
                    "each of several languages needs a mixture. Drop --no-mix, or give --mix."
                )


@dataclass(frozen=True)
class TranslatorSettings(RecipeSettings):
    """Train a small fairseq translator, and write its n-best lists for a collection's queries.

    Then tune with: clir.sh COLLECTION RUN2 --candidates RUN/candidates
    """

    recipe = family = "clir_translator"

    collection: Path
    _: KW_ONLY
    parallel: Parallel = field(metadata={"help": f"{_PARALLEL}."})
    query_lang: str = field(metadata={"help": "The queries' language code, such as de."})
    doc_lang: str = _option("en", "The documents' language code.")
    merges: int = _option(8000, "Subword merges.")
    nbest: int = _option(5, "The beam, and the candidates kept.")
    epochs: int = _option(20, "Epochs of training.")

    def check(self) -> None:
        super().check()
        if len(self.parallel) != 1:
            raise InputError("give --parallel once. Join each side's files with cat.")
