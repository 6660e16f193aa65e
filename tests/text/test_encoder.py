import shutil

import numpy as np
import pytest
from toy_pretrained import save_tiny_encoder

from mlcl_plugins.clir.labels.teacher import passages
from mlcl_plugins.text.encoder import SentenceEncoder


@pytest.mark.parametrize("side", ["document", "passage"])
def test_each_side_gets_the_prompt_that_the_model_ships(tmp_path, side):
    encode = SentenceEncoder(str(save_tiny_encoder(tmp_path, query="Q: ", **{side: "D: "})))
    asked, stored, bare = encode(["Q: tea", "D: tea", "tea"])
    np.testing.assert_allclose(encode(["tea"], "query")[0], asked, atol=1e-5)
    np.testing.assert_allclose(encode(["tea"], "passage")[0], stored, atol=1e-5)
    assert not np.allclose(asked, bare, atol=1e-3)


def test_e5_gets_its_prompts_whatever_its_folder_is_called(pretrained, tmp_path):
    from huggingface_hub import hf_hub_download

    name = pretrained("intfloat/e5-small-v2")
    by_name = SentenceEncoder(name)
    snapshot = hf_hub_download(name, "README.md").removesuffix("README.md")
    in_folder = SentenceEncoder(str(shutil.copytree(snapshot, tmp_path / "mine")))
    for role, prompt in [("query", "query: "), ("passage", "passage: "), (None, "query: ")]:
        expected = by_name.model.encode([prompt + "tea"], prompt="", normalize_embeddings=True)
        np.testing.assert_allclose(in_folder(["tea"], role), expected, atol=1e-5)


@pytest.mark.parametrize("text", ["Tea is great. " * 40, "snow " * 90, "京都" * 40, "Tea."])
def test_the_encoder_reads_every_token_of_a_passage(tmp_path, text):
    encoder = SentenceEncoder(str(save_tiny_encoder(tmp_path, document="D: ")))
    found = passages(text, 100, encoder.passage_length)
    sizes = [len(encoder.model.tokenizer(f"D: {passage}")["input_ids"]) for passage in found]
    assert max(sizes) <= 32 and min(sizes[:-1], default=32) > 16
    assert "".join(found).replace(" ", "") == text.replace(" ", "")
