"""The options of the four recipes. Each becomes a variable of the same name in the script."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
from click import Choice, Option

from mlcl_plugins.cli.clir import commands as clir_commands
from mlcl_plugins.cli.dialog import commands as dialog_commands
from mlcl_plugins.workflows.dialog.evaluation.systems import DEFAULT_SYSTEMS, TRAINING_ORDER
from mlcl_plugins.workflows.stages.clir_variables import (
    SETTINGS,
    clir_variables,
    translator_variables,
)
from mlcl_plugins.workflows.stages.dialog_variables import (
    PRESETS,
    compare_variables,
    dialog_variables,
)
from mlcl_plugins.workflows.stages.script import Handed, Options, Variables, common_variables

_COUNT = click.IntRange(min=1)
_FILE = click.Path(exists=True, dir_okay=False)


def _option(flag: str, kind: object, default: object, help: str, **more: object) -> Option:
    if kind is _COUNT:
        more["metavar"] = "N"
    return Option([flag], type=kind, default=default, help=help, **more)  # type: ignore[arg-type]


def _epochs(flag: str, help: str, default: float | None = None) -> Option:
    def above_zero(text: str) -> float:
        if not 0 < float(text) < math.inf:
            raise ValueError("give a number above 0, such as 2 or 0.5.")
        return float(text)

    return _option(flag, above_zero, default, help, metavar="E")


def _count_or(word: str) -> Callable[[str], object]:
    return lambda text: text if text == word else _COUNT(text)


def _systems(text: str) -> list[str]:
    names = [] if text == "none" else [name for name in text.split(",") if name]
    return [Choice(TRAINING_ORDER)(name) for name in names]


def _parallel(help: str, *, required: bool = False) -> Option:
    shape = {"nargs": 2, "multiple": True, "metavar": "SOURCE TARGET", "required": required}
    return _option("--parallel", str, (), help, **shape)


_EVERY_RECIPE = [
    _option("--seed", click.IntRange(0, 2**31), 1, "Random seed.", metavar="N"),
    _option("--workers", _COUNT, 1, "Training processes, one for each GPU if any."),
]
_BOTH_DIALOGUE_RECIPES = [
    _option("--preset", Choice(list(PRESETS)), "small", "Size of the LSTM and the calibrator."),
    _option("--pretrained", str, None, "Fine-tune this causal language model.", metavar="NAME"),
    _option(
        "--policy",
        Choice(["lstm", "pretrained", "context"]),
        "context",
        "With --pretrained: whose rollouts weigh the words, or their gain from the context.",
    ),
    _option(
        "--precision",
        Choice(["auto", "fp32", "bf16"]),
        "auto",
        "With --pretrained; auto is bf16 where the hardware has it.",
    ),
    _option(
        "--words",
        _count_or("-1"),
        None,
        "Vocabulary size. [default: by preset; unlimited with --bpe]",
        metavar="N",
    ),
    _option("--vectors", _FILE, None, "Word vectors for the report's embedding metrics."),
    _option("--judge", str, None, "A sentence encoder that scores relevance in the report."),
    _option("--word-vectors", _FILE, None, "Pretrained word vectors for the calibrator."),
    _option(
        "--teacher",
        str,
        None,
        "What teaches the calibrator: `default`, a file of `calibrate`, a sentence encoder, or "
        "`none`. With --policy context the first two replace it, and English gets `default`.",
    ),
    _option("--teacher-pairs", _COUNT, 10_000, "How many a calibrator scores as the teacher."),
    _option(
        "--partial-echoes",
        bool,
        False,
        "Give shared words no credit, as with a calibrator as the teacher.",
        is_flag=True,
    ),
    _option("--rollout", Choice(["token", "prefix"]), "token", "Where a sample starts."),
    _option("--rollouts", _COUNT, 2, "Samples for each token."),
    _option(
        "--subset",
        _count_or("all"),
        "3000",
        "Pairs to roll out; a small network predicts the rest.",
        metavar="N|all",
    ),
    _epochs("--warm-epochs", "Epochs of the warm start; any of these may be a fraction."),
    _epochs("--epochs", "Epochs of fine-tuning."),
    _epochs("--reverse-epochs", "Epochs of the reverse model. [default: as the warm start]"),
    _epochs("--calibrator-epochs", "Epochs of the calibrator.", default=3),
    _option(
        "--batch-size", _COUNT, None, "Pairs on each worker. [default: 64 in all; 16 if pretrained]"
    ),
]
_DIALOG = [
    _option("--scores", Choice(["stored", "fresh"]), "stored", "Roll out once, or every update."),
    _option("--mmi", Choice(["tuned", "none"]), "tuned", "Whether to decode with MMI too."),
    _option("--tune-queries", _COUNT, 500, "Validation queries for tuning MMI."),
]
_COMPARE = [
    _option(
        "--systems",
        _systems,
        ",".join(DEFAULT_SYSTEMS),
        f"Which to train, by default all but the last two: {', '.join(TRAINING_ORDER)}.",
        metavar="A,B,...",
        show_default=False,
    ),
    _option("--seeds", _COUNT, 3, "Fine-tuning seeds for plain, default and the controls."),
    _option("--beam", _COUNT, 1, "Beam size without MMI."),
    _option(
        "--mmi", _systems, "plain,default", "Systems to decode with MMI too.", metavar="A,B|none"
    ),
    _option("--mmi-queries", _COUNT, 500, "Queries for tuning MMI, and for testing it."),
    _option("--split", Choice(["valid", "test"]), "test", "Where to evaluate; choose on valid."),
]
_CLIR = [
    _parallel("Sentences and their translations, line for line; repeatable."),
    _option("--dictionary", str, (), "A bilingual one; repeatable.", metavar="FILE", multiple=True),
    _option("--encoder", str, None, "A multilingual sentence encoder.", metavar="NAME"),
    _option("--candidates", str, None, "Your own translator's output.", metavar="DIR"),
    Option(["--mix"], is_flag=True, help="Treat parallel text alone as a mixture too."),
    _option("--glossary", str, None, "Terms to pin, ban or keep.", metavar="FILE"),
    _option("--clicks", str, None, "A table of query, document, clicks, position.", metavar="FILE"),
    _option("--log", str, None, "Unjudged queries, for the teacher to judge.", metavar="FILE"),
    _option(
        "--teacher", str, None, "The encoder that judges. [default: --encoder]", metavar="NAME"
    ),
    _option("--retrieved", _COUNT, None, "It encodes only each query's N best documents by BM25."),
    _option("--passages", _COUNT, None, "It reads this many of each document. [default: 8]"),
    _option(
        "--loss",
        Choice(list(SETTINGS)),
        (),
        "Try only this; repeatable. [default: all; listwise without judgements]",
        multiple=True,
    ),
    _option("--epochs", _COUNT, 8, "Epochs of each setting."),
]
_TRANSLATOR = [
    _parallel("Sentences and their translations, line for line.", required=True),
    Option(["--query-lang"], required=True, help="The queries' language code, such as de."),
    _option("--doc-lang", str, "en", "The documents' language code."),
    _option("--merges", _COUNT, 8000, "Subword merges."),
    _option("--nbest", _COUNT, 5, "The beam, and the candidates kept."),
    _option("--epochs", _COUNT, 20, "Epochs of training."),
]
# Options of fairseq-train that the dialogue recipes work into their own schedule and rollouts.
_DIALOGUE_ABSORBS = {
    "--max-epoch": ("--warm-epochs", "--epochs"),
    "--batch-size": ("--batch-size",),
    "--max-sentences": ("--batch-size",),
    "--rollout": ("--rollout",),
    "--rollouts": ("--rollouts",),
    "--pretrained": ("--pretrained",),
    "--precision": ("--precision",),
}


@dataclass(frozen=True)
class Recipe:
    """It takes its `own` options, and every other option of the command that it `hands_to`."""

    source: str
    own: list[Option]
    hands_to: click.Command
    derive: Callable[[Options], Variables]
    absorbs: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def variables(self, script: Path, arguments: Sequence[str]) -> Variables:
        options = self._parse(script, arguments)
        return common_variables(options) | self.derive(options)

    def command(self, script: Path) -> click.Command:
        arguments = [click.Argument([self.source]), click.Argument(["run"])]
        return click.Command(
            script.name,
            params=[*arguments, *self.own, *_EVERY_RECIPE, *self._handed_options()],
            help=_opening_comment(script),
            epilog="What follows `--` goes to fairseq-train.",
            context_settings={
                "help_option_names": ["-h", "--help"],
                "show_default": True,
                "max_content_width": 100,
            },
        )

    def _parse(self, script: Path, arguments: Sequence[str]) -> Options:
        own_words, train_options = self._split(list(arguments))
        command = self.command(script)
        context = command.make_context(script.name, list(own_words))
        values = dict(context.params)
        *_, order = command.make_parser(context).parse_args(own_words)
        given = {o: values.pop(str(o.name)) for o in command.params if isinstance(o, _HandedOption)}
        unused = {option: iter(uses) for option, uses in given.items() if not option.count}
        handed = [
            option.as_typed(() if option.count else next(unused[option]))
            for option in order
            if isinstance(option, _HandedOption)
        ]
        return Options(**values, handed=handed, train_options=train_options)

    def _split(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The recipe's own words, and those for fairseq-train."""
        end = words.index("--") if "--" in words else len(words)
        own, later = words[:end], words[end + 1 :]
        if not self.absorbs:
            return own, later
        train_options = []
        parts = (part for w in later for part in (w.split("=", 1) if w[:2] == "--" else [w]))
        for word in parts:
            if word in self.absorbs:
                value = next(parts, "")
                own += [f"{flag}={value}" for flag in self.absorbs[word]]
            else:
                train_options.append(word)
        return own, train_options

    def _handed_options(self) -> list[Option]:
        taken = {"--out", "--labels", *(option.opts[0] for option in (*self.own, *_EVERY_RECIPE))}
        offered = [option for option in self.hands_to.params if isinstance(option, Option)]
        return [_HandedOption(option) for option in offered if option.opts[0] not in taken]


class _HandedOption(Option):
    """Another command's option. It keeps the words, and leaves their checking to that command."""

    def __init__(self, original: Option) -> None:
        kind = original.type
        self._names_files = isinstance(kind, click.Path) or getattr(kind, "func", None) is Path
        if original.is_flag:
            super().__init__(original.opts, count=True, help=original.help, show_default=False)
            return
        has_default = isinstance(original.default, str | int | float)
        super().__init__(
            original.opts,
            multiple=True,
            nargs=original.nargs,
            metavar=original.make_metavar(click.Context(click.Command(None))),
            help=f"{original.help or ''}  [default: {original.default}]"
            if has_default
            else original.help,
        )

    def as_typed(self, value: str | tuple[str, ...]) -> Handed:
        values = (value,) if isinstance(value, str) else value
        return Handed(self.opts[0], values, self._names_files)


def _opening_comment(script: Path) -> str:
    _, *lines = script.read_text(encoding="utf-8").splitlines()
    end = next(number for number, line in enumerate(lines) if not line.startswith("#"))
    return "\n".join(line.removeprefix("#").strip() for line in lines[:end])


_PREPARE_PAIRS = dialog_commands.commands["prepare"]
RECIPES = {
    "dialog": Recipe(
        "pairs",
        _BOTH_DIALOGUE_RECIPES + _DIALOG,
        _PREPARE_PAIRS,
        dialog_variables,
        _DIALOGUE_ABSORBS,
    ),
    "compare": Recipe(
        "pairs",
        _COMPARE + _BOTH_DIALOGUE_RECIPES,
        _PREPARE_PAIRS,
        compare_variables,
        _DIALOGUE_ABSORBS,
    ),
    "clir": Recipe("collection", _CLIR, clir_commands.commands["prepare"], clir_variables),
    "clir_translator": Recipe(
        "collection", _TRANSLATOR, clir_commands.commands["queries"], translator_variables
    ),
}
