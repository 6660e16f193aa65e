"""Each flag in the manual belongs to the command that it is shown with, and each link leads on."""

import functools
import re
import subprocess
import sys
from pathlib import Path

import pytest
from commands import ROOT, recipe
from surface import commands, flags_of, options_of, plugins

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
RECIPES = [path.stem for path in (ROOT / "recipes").glob("*.sh") if "paper" not in path.name]
OTHER_PROGRAMS = (
    "pip ",
    "uv ",
    "curl ",
    "torchrun ",
    "micromamba ",
    "fairseq-hydra-train ",
    "marian-",
    "sockeye-",
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@functools.cache
def fairseq_flags(command):
    from fairseq import criterions, models, optim, options
    from fairseq.optim import lr_scheduler

    parser = {
        "preprocess": options.get_preprocessing_parser,
        "train": options.get_training_parser,
        "validate": options.get_validation_parser,
        "generate": options.get_generation_parser,
        "interactive": options.get_interactive_generation_parser,
    }[command]()
    parts = [plugin for name, plugin in plugins().items() if name.startswith("--task")]
    if command == "train":
        parts = [
            *plugins().values(),
            optim.OPTIMIZER_REGISTRY["adam"],
            lr_scheduler.LR_SCHEDULER_REGISTRY["polynomial_decay"],
            criterions.CRITERION_REGISTRY["label_smoothed_cross_entropy"],
            models.ARCH_MODEL_REGISTRY["transformer"],
        ]
    own = {flag for action in parser._actions for flag in action.option_strings}
    return own.union(*map(flags_of, parts))


@functools.cache
def recipe_flags(name):
    return set(FLAG.findall(recipe(name, "--help").stdout)) | {"--help"}


@functools.cache
def script_flags(path):
    done = subprocess.run([sys.executable, ROOT / path, "--help"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(FLAG.findall(done.stdout))


def mlcl_flags(*names):
    return {"--help"}.union(*(options_of(commands()[name]) for name in names))


def flags_allowed_in(code):
    """The flags of the command that a piece of code begins with; None if it names no command."""
    if match := re.match(r"mlcl ((?:dialog|clir) [a-z-]+)", code):
        return mlcl_flags(match[1])
    if match := re.match(r"fairseq-(preprocess|train|validate|generate|interactive)", code):
        return fairseq_flags(match[1])
    if (match := re.match(r"(?:recipes/|mlcl recipe )?(\w+)", code)) and match[1] in RECIPES:
        return recipe_flags(match[1])
    if match := re.match(r"python ((?:preprocess|benchmarks)/[a-z_0-9]+\.py)", code):
        return script_flags(match[1])
    short = [name for name in commands() if name.split()[1:] == code.split()[:1]]
    return mlcl_flags(*short) if short else None


def any_commands_flags():
    ours = mlcl_flags(*commands()).union(*map(recipe_flags, RECIPES))
    return ours.union(*map(fairseq_flags, ("preprocess", "train", "generate", "interactive")))


def pieces_of_code(text):
    """Each line of a block, and each span in backticks, cut where another command starts."""
    text = text.replace("\\\n", "")
    fenced = re.findall(r"^```\w*\n(.*?)^```", text, re.S | re.M)
    prose = re.sub(r"^```.*?^```", "", text, flags=re.S | re.M)
    indented = re.findall(r"^ {4}(\S.*)", prose, re.M)
    spans = [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose)]
    for line in [*"\n".join(fenced).splitlines(), *indented, *spans]:
        own, _, for_fairseq = line.partition(" -- ")
        yield from (part.strip() for part in re.split(r" \| | && |(?<= )(?=fairseq-train )", own))
        yield f"fairseq-train {for_fairseq}"


def wrong_flags(text):
    wrong = []
    for code in pieces_of_code(text):
        if (flags := FLAG.findall(code)) and not code.startswith(OTHER_PROGRAMS):
            allowed = flags_allowed_in(code) or any_commands_flags()
            wrong += [(code, flag) for flag in flags if flag not in allowed]
    return wrong


@each_page
def test_every_flag_belongs_to_its_command(page):
    assert wrong_flags(page.read_text(encoding="utf-8")) == []


@pytest.mark.parametrize(
    "code",
    [
        "mlcl dialog prepare pairs.tsv --depth 3",
        "search --rollouts 2",
        "fairseq-generate DATA --token-weights paper",
        "recipes/clir.sh COLLECTION RUN --preset tiny",
        "recipes/dialog.sh PAIRS RUN -- --preset tiny",
        "--no-such-flag",
    ],
)
def test_another_commands_flag_is_noticed(code):
    assert len(wrong_flags(f"Run `{code}`.")) == 1


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / Path(name) if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
