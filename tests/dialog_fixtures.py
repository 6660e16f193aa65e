from types import SimpleNamespace

import pytest
from toy_dialog import CALIBRATOR, GENERATOR, SIZES, prepared, toy_pairs, train, write_table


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
