"""What format version 1 stored must open for ever. Never regenerate version-1.zip: add to it."""

import json
import zipfile
from pathlib import Path

import pytest
from commands import mlcl
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, train


@pytest.fixture
def stored(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("version-1.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_checkpoints_alone_give_what_they_gave_when_stored(stored):
    from mlcl_plugins.api import Calibrator, Responder

    expected = json.loads((stored / "expected.json").read_text())
    responder = Responder(stored / "model.pt", mmi_path=stored / "mmi.pt", beam=5)
    (best,) = responder.nbest([expected["query"]], 1)[0]
    assert (best.text, best.score) == (expected["text"], pytest.approx(expected["score"], abs=1e-3))
    (score,) = Calibrator(stored / "calibrator.pt").score([(expected["query"], best.text)])
    assert score.predicted == pytest.approx(expected["predicted"], abs=1e-4)


def test_stored_folders_still_train_and_count(stored):
    options = ["--weights-path", stored / "weights", "--finetune-from-model", stored / "model.pt"]
    assert train(stored / "data", stored / "m", *GENERATOR, *SIZES, *options).exists()
    ratings = json.loads(mlcl("dialog", "ratings", stored / "sheets", "--json").stdout)
    assert ratings["systems"]["data/test.raw.response"]["+1"] == 100


def test_scores_of_pairs_are_optional(stored):
    from mlcl_plugins.files.errors import InputError

    options = [*GENERATOR, *SIZES, "--token-weights", "contrast", "--pair-contrast", 0.5]
    with pytest.raises(InputError, match="no scores of whole pairs"):
        train(stored / "data", stored / "m", *options, "--weights-path", stored / "weights")
    weights = ["--weights-path", stored / "weights-with-pairs"]
    assert train(stored / "data", stored / "m", *options, *weights).exists()


def test_a_sentence_encoders_lesson_is_refused_with_the_remedy(stored):
    from mlcl_plugins.files.errors import InputError

    with pytest.raises(InputError, match="Write a new folder with `mlcl dialog teach`"):
        train(stored / "data", stored / "c", *CALIBRATOR, "--teacher-path", stored / "teacher")


@pytest.mark.parametrize("name", ["rated", "taught"])
def test_a_calibrator_that_learned_from_ratings_or_an_encoder_scores_as_it_did(stored, name):
    from mlcl_plugins.api import Calibrator

    expected = json.loads((stored / f"{name}.json").read_text())
    (score,) = Calibrator(stored / f"{name}.pt").score([tuple(expected["pair"])])
    assert [score.ns, score.pt, score.pair] == pytest.approx(expected["scores"], abs=1e-4)
