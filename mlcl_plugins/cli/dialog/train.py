"""The `mlcl dialog` commands that make what training reads."""

from pathlib import Path
from typing import Any

import click

from mlcl_plugins.cli.dialog.options import (
    COUNT,
    JUDGES,
    PRECISION,
    ROLLOUT,
    SEED,
    out,
    paths,
    reads_chats,
)
from mlcl_plugins.dialog.calibrator.pretrained import DEFAULT, ENCODERS
from mlcl_plugins.files.errors import note


@click.command()
@paths("pairs")
@out("The folder to write, for fairseq-preprocess.")
@click.option("--valid", type=Path, help="Validation pairs; by default, split from PAIRS.")
@click.option("--test", type=Path, help="Test pairs; by default, split from PAIRS.")
@click.option("--lang", help="Language code. By default guessed from the text, or else en.")
@click.option("--keep-case", is_flag=True, help="Do not put the text in lower case.")
@click.option("--bpe", type=COUNT, metavar="MERGES", help="Learn and apply subwords.")
@click.option(
    "--max-length",
    type=COUNT,
    help="Drop pairs with more words on a side; by default 50, and none with --pretrained.",
)
@click.option("--pretrained", metavar="NAME", help="Keep conversations whole, for this model.")
@click.option(
    "--max-context-tokens",
    type=COUNT,
    help="With --pretrained: the most tokens of a conversation; by default, all the model reads.",
)
@click.option("--quality-range", type=(float, float), metavar="LOW HIGH", help="Your rating scale.")
@click.option("--valid-size", type=COUNT, default=1000, help="Pairs to split off, up to a tenth.")
@click.option("--test-size", type=COUNT, default=1000, help="Pairs to split off, up to a tenth.")
@reads_chats
@SEED
def prepare(pairs: Path, out: Path, valid: Path | None, test: Path | None, **settings: Any) -> None:
    """Tokenise and split a chat log, or a table of query, response, [quality, dialogue]."""
    from mlcl_plugins.workflows.dialog.prepare import Settings, prepare

    summary = prepare(pairs, out, valid=valid, test=test, settings=Settings(**settings))
    click.echo("\n".join(summary))


@click.command()
@paths("data")
@out("The folder to write, for --teacher-path.")
@click.option("--calibrator", default=DEFAULT, metavar="JUDGE", help=f"The teacher: {JUDGES}.")
@click.option(
    "--max-pairs", type=COUNT, default=10_000, help="How many the calibrator scores, at most."
)
def teach(data: Path, out: Path, **options: Any) -> None:
    """Score training pairs with a judge, as the CNN calibrator's teacher."""
    from mlcl_plugins.workflows.dialog.scoring.teach import teach

    note(f"scored {teach(data, out, **options):,} pairs")


@click.command()
@paths("pairs")
@out("The checkpoint to write, for `score`, `clean` and `teach`.")
@click.option(
    "--encoder",
    "encoders",
    multiple=True,
    default=ENCODERS,
    metavar="NAME",
    help="A language model or a sentence encoder: its name, its folder, or the word multilingual. "
    "May be repeated.",
)
@click.option(
    "--features", type=Path, help="The file that keeps features; by default OUT.features."
)
@click.option("--quality-range", type=(float, float), metavar="LOW HIGH", help="Your rating scale.")
@reads_chats
def calibrate(pairs: Path, out: Path, **options: Any) -> None:
    """Fit a pretrained calibrator to your ratings, and print its agreement with held-out ones."""
    from mlcl_plugins.workflows.dialog.scoring.calibrate import calibrate

    click.echo(calibrate(pairs, out, **options))


@click.command()
@paths("model", "calibrator", "data")
@out("The folder to write, for --weights-path.")
@ROLLOUT
@click.option("--rollouts", type=COUNT, default=4, help="Samples for each token (N).")
@click.option("--subset", type=COUNT, help="Roll out this many pairs, and predict the rest.")
@click.option(
    "--precision",
    type=click.Choice(["auto", "fp32", "bf16"]),
    default="auto",
    help="auto is bf16 where the hardware has it.",
)
@click.option("--workers", type=COUNT, default=1, help="Processes, one for each GPU if any.")
@SEED
def weigh(
    model: Path, calibrator: Path, data: Path, out: Path, workers: int, **settings: Any
) -> None:
    """Store the score q_t of every training token. After a kill, it goes on where it stopped."""
    from mlcl_plugins.workflows.dialog.weighting.weigh import Settings, weigh

    weigh(model, calibrator, data, out, Settings(**settings), workers=workers)


@click.command("weigh-context")
@click.argument("name")
@paths("calibrator", "data")
@out("The folder to write, for --weights-path.")
@PRECISION
def weigh_context(name: str, calibrator: Path, data: Path, out: Path, precision: str) -> None:
    """Score each training word by how much likelier its context makes it, with no rollouts.

    NAME is a causal language model's hub name or folder. CALIBRATOR scores the whole pairs: it is
    a pretrained model that was trained with --reverse, `default`, a calibrator's checkpoint, a
    reward model or FILE.py:FUNCTION. After a kill, it goes on where it stopped.
    """
    from mlcl_plugins.workflows.dialog.weighting.weigh_context import weigh_by_context

    weigh_by_context(name, calibrator, data, out, precision=precision)


@click.command("tune-mmi")
@paths("model", "reverse", "data")
@out("A copy of REVERSE that carries the weights, for --mmi-path.")
@click.option("--beam", type=COUNT, help="Candidates; by default 50, or 10 if pretrained.")
@click.option("--max-queries", type=COUNT, default=500, help="Validation queries to use.")
@PRECISION
def tune_mmi(model: Path, reverse: Path, data: Path, out: Path, **options: Any) -> None:
    """Choose λ and γ for the best validation BLEU-2, with length within 15% of the references'."""
    from mlcl_plugins.workflows.dialog.generation.tune_mmi import tune_mmi

    click.echo(tune_mmi(model, reverse, data, out, **options))
