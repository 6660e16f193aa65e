import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from toy_pretrained import save_tiny_model

from mlcl_plugins.dialog.calibrator.pretrained.feature_store import stored_features
from mlcl_plugins.dialog.calibrator.pretrained.features import FeatureReader
from mlcl_plugins.dialog.calibrator.pretrained.language_model import LanguageModel
from mlcl_plugins.dialog.data.exchanges import Exchange
from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.pretrained import Pretrained


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("base"), num_hidden_layers=3))


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_packed_responses_get_the_states_of_one_conversation_at_a_time(tmp_path, kind):
    from transformers import AutoModel, AutoTokenizer

    base = str(save_tiny_model(tmp_path, kind, num_hidden_layers=3))
    contexts = [("hi", "what of tea?"), ("is it jazz?",), ("hi", "what of tea?"), ()]
    scripts = [
        "B: hi\nA: what of tea?\nB:",
        "A: is it jazz?\nB:",
        "B: hi\nA: what of tea?\nB:",
        "B:",
    ]
    responses = ["tea is great", "i don't know", "well, snow can be fun", "no"]
    found = LanguageModel(Pretrained(base), torch.float32).states(contexts, responses)

    tokenizer, model = AutoTokenizer.from_pretrained(base), AutoModel.from_pretrained(base)
    for script, response, pools in zip(scripts, responses, found, strict=True):
        before, own, after = tokenizer([script, f" {response}", "\nA:"])["input_ids"]
        ids = torch.tensor([[tokenizer.eos_token_id, *before, *own, *after]])
        layer = model(ids, output_hidden_states=True).hidden_states[2][0, 1 + len(before) :]
        states = F.rms_norm(layer, layer.shape[-1:]).detach().numpy()
        expected = [states[: len(own)].mean(0), states[len(own)], states[-1]]
        assert pools == approx(np.stack(expected), abs=1e-4)


def test_a_whole_response_is_the_mean_of_its_windows_and_is_stored_apart(base, tmp_path):
    model, start = LanguageModel(Pretrained(base), torch.float32), "~" * 63
    assert [len(tokens) for tokens in model._encode([f" {start}", " no jazz"])] == [64, 7]
    first, last = model.states([("hi",)] * 2, [start, "no jazz"])
    (whole,) = model.states([("hi",)], [f"{start} no jazz"], whole=True)
    assert whole == approx((64 * first + 7 * last) / 71, abs=1e-4)

    exchanges = [Exchange("hi", " ".join([start] * 40 + [end] * 60)) for end in ("jazz", "snow")]
    for whole in (False, True):
        read = FeatureReader([base], precision="fp32", whole=whole)
        jazz, snow = stored_features(read, exchanges, tmp_path / "f").joined()
        assert np.allclose(jazz, snow, atol=1e-3) != whole


def test_case_and_tokenising_change_nothing(base):
    read = FeatureReader([base], precision="fp32")
    written, tokenised = read(
        [Exchange("What of tea?", "I don’t know."), Exchange("what of tea ?", "i do n't know .")]
    ).joined()
    assert written == approx(tokenised, abs=1e-5)


def test_a_long_context_loses_its_oldest_part_and_is_counted(base):
    read = FeatureReader([base], precision="fp32")
    first, second = read(
        [Exchange("tea? " * 200, "yes", (oldest,)) for oldest in ("jazz", "snow")]
    ).joined()
    assert first == approx(second, abs=1e-5)
    assert read.cut == 2


def test_stored_features_are_computed_once(base, tmp_path):
    exchanges = [Exchange("what of tea?", text) for text in ("tea is great", "no", "", "no")]
    path, expected = tmp_path / "f", FeatureReader([base], precision="fp32")(exchanges).joined()
    stored_features(FeatureReader([base], precision="fp32"), exchanges[1:], path)
    stored_features(FeatureReader([base], precision="fp32"), exchanges[:2], path)
    idle = FeatureReader([base], precision="fp32")
    assert stored_features(idle, exchanges, path).joined() == approx(expected, abs=0.005)
    assert "models" not in vars(idle)


def test_the_features_of_release_0_3_0_are_not_computed_again(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("features-1.zip")) as archive:
        archive.extractall(tmp_path)
    unloaded = SimpleNamespace(encoders=["a/model"], revisions=[None])
    found = stored_features(unloaded, [Exchange("tea?", "yes")], tmp_path / "features.sqlite")
    assert [group.tolist() for group in found] == [[[0.5]], [[1, 2]], [[]]]


def test_another_file_is_not_taken_for_a_store(base, tmp_path):
    (tmp_path / "f").write_text("my notes")
    with pytest.raises(InputError, match="cannot hold results"):
        stored_features(
            FeatureReader([base], precision="fp32"), [Exchange("a", "b")], tmp_path / "f"
        )
    assert (tmp_path / "f").read_text() == "my notes"
