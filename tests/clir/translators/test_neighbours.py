import numpy as np

from mlcl_plugins.clir.translators.mixture.neighbours import Neighbours, save_neighbours

VECTORS = {
    "wood": [1, 0, 0, 0],
    "steel": [0, 1, 0, 0],
    "brass": [0, 0, 1, 0],
    "thing": [1, 1, 1, 1],
    "holz": [2, 0.8, 0.8, 1],
}


def encode(words):
    vectors = np.array([VECTORS[word] for word in words], np.float32)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_a_word_that_is_near_everything_is_no_translation(tmp_path):
    targets = ["wood", "steel", "brass", "thing"]
    assert targets[(encode(targets) @ encode(["holz"])[0]).argmax()] == "thing"
    save_neighbours(tmp_path, encode, targets, {"holz": "holz"})
    assert [word for word, _ in Neighbours(tmp_path, "none").stored("holz")][:2] == [
        "wood",
        "thing",
    ]
