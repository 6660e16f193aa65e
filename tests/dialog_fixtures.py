from types import SimpleNamespace

import pytest
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, prepared, toy_pairs, train, write_table
from toy_pretrained import causal, save_tiny_model


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The toy corpus, prepared, with a calibrator, a generator and a reverse model."""
    root = tmp_path_factory.mktemp("toy")
    table = write_table(root / "pairs.tsv", toy_pairs())
    data = prepared(table, root / "data")
    return SimpleNamespace(
        table=table,
        data=data,
        calibrator=train(data, root / "calibrator", *CALIBRATOR, updates=40),
        model=train(data, root / "model", *GENERATOR, *SIZES, updates=120),
        reverse=train(data, root / "reverse", *GENERATOR, *SIZES, "--reverse", updates=40),
    )


@pytest.fixture(scope="session")
def adapted(toy, tmp_path_factory):
    """A tiny random language model, and its two adapters for the toy corpus."""
    root = tmp_path_factory.mktemp("adapted")
    base = save_tiny_model(root / "base")
    return SimpleNamespace(
        base=base,
        model=train(toy.data, root / "model", *causal(base), updates=40),
        reverse=train(toy.data, root / "reverse", *causal(base), "--reverse", updates=8),
    )
