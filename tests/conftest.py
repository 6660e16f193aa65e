import os
from pathlib import Path

import pytest
from preloaded import quick_configs

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models, and two test workers
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # TRL reports each trainer that is made
quick_configs.install()

pytest_plugins = ["clir_fixtures", "serving_fixtures", "service_fixtures", "dialog_fixtures"]


@pytest.fixture(autouse=True)
def usual_umask():
    """fairseq's commands, which tests call in their own process, narrow it for private data."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="session")
def shared():
    """The folder of public corpora and format samples, which is not part of the repository."""
    if not os.environ.get("MLCL_SHARED"):
        pytest.skip("set MLCL_SHARED to the folder that holds data/ and formats/")
    return Path(os.environ["MLCL_SHARED"])


@pytest.fixture(scope="session")
def pretrained():
    """Give back a hub model's name, if tests may download models."""
    if not os.environ.get("MLCL_TEST_MODELS"):
        pytest.skip("set MLCL_TEST_MODELS=1 to let tests download pretrained models")
    return lambda name: name
