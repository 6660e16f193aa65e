import pytest

from mlcl_plugins.cli.recipes import parse
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.workflows.recipes.presets import schedules


def plans(*arguments):
    settings, _ = parse("dialog", ["pairs", "run", *arguments])
    return schedules(settings)


@pytest.mark.parametrize(
    ("options", "updates"),
    [
        ("", 250),
        ("--update-freq 4", 63),  # 25 an epoch
        ("--update-freq=3", 85),  # 34 an epoch, the last of them with one batch
        ("--update-freq 1,2,4", 163),  # 100, 50, and half of 25
        ("--update-freq [4] --max-sentences 20", 33),
        ("--max-tokens 25", 375),  # an epoch has 50 batches of 10 short pairs, and 100 of 5 long
    ],
)
def test_the_epochs_asked_for_are_trained(options, updates, tmp_path):
    (tmp_path / "train.query").write_text("a\nb c d e\n" * 500)
    (tmp_path / "train.response").write_text("x\n" * 1000)
    words = [
        "--batch-size",
        "10",
        "--warm-epochs",
        "2.5",
        "--epochs",
        "2.5",
        "--",
        *options.split(),
    ]
    variables = plans(*words)
    assert variables["warm"].updates(tmp_path) == variables["fine"].updates(tmp_path) == updates


def test_the_models_that_get_no_update_freq_keep_their_length():
    for name in ("calibrator", "reverse"):
        assert plans("--", "--update-freq", "4")[name] == plans()[name]


@pytest.mark.parametrize("value", ["0", "two", "1,,2"])
def test_a_bad_update_freq_is_refused(value):
    with pytest.raises(InputError, match="--update-freq is"):
        plans("--", "--update-freq", value)
