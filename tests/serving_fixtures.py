import contextlib
import json
import os
import re
import subprocess
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

import pytest
from clir_fixtures import SAMPLE
from commands import mlcl
from help_centre import DOCUMENTS, write_dictionaries

from mlcl_plugins import api


def untuned_bundle(collection, root, *sources, language="de"):
    """A mixture's posterior, which needs no training."""
    languages = ["--query-lang", language]
    documents = ["--documents", collection]
    mlcl("clir", "queries", collection, "--out", root / "queries")
    mlcl(
        "clir", "lattices", root / "queries", *sources, *documents, *languages, "--out", root / "c"
    )
    folders = [collection, "--candidates", root / "c", "--out", root / "data"]
    mlcl("clir", "prepare", *folders, *languages, "--no-grow", "--no-pairs")
    mlcl("clir", "bundle", root / "data", "--posterior", *documents, "--out", root / "bundle")
    return root / "bundle"


@pytest.fixture(scope="session")
def bundle(shop, tuned):
    """The sample's listwise model, with its grown lexicon. Tests must not change it."""
    options = ["--model", tuned.listwise, "--documents", shop.collection]
    mlcl("clir", "bundle", shop.data, *options, "--out", shop.root / "bundle")
    return shop.root / "bundle"


@pytest.fixture(scope="session")
def help_centre(tmp_path_factory):
    """An untuned bundle for German, French and Japanese. Tests must not change it."""
    root = tmp_path_factory.mktemp("help")
    sources = write_dictionaries(root)
    return api.build_search(DOCUMENTS, root / "run", dictionaries=sources, tune=False)


@pytest.fixture(scope="session")
def sample_queries():
    lines = (SAMPLE / "collection" / "queries.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line)["text"] for line in lines]


@contextlib.contextmanager
def serving(*arguments):
    """`mlcl clir serve` in a process of its own, on a free port."""
    command = [Path(sys.executable).with_name("mlcl"), "clir", "serve", "--port", "0", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (found := re.search(r"Serving .* at (http://\S+)/", said)):
                said += (line := process.stderr.readline())
                assert line, said
            yield SimpleNamespace(url=found[1], process=process)
        finally:
            process.kill()


@pytest.fixture(scope="session")
def opensearch():
    """The address of a scratch server, its client, and a way to make indexes on it."""
    if not (url := os.environ.get("MLCL_TEST_ENGINE")):
        pytest.skip("set MLCL_TEST_ENGINE to a scratch OpenSearch, such as .ci/opensearch starts")
    from opensearchpy import OpenSearch, helpers

    client, made = OpenSearch(url, timeout=300), []
    client.cluster.health(wait_for_status="yellow")

    def make_index(definition, documents=()):
        made.append(f"mlcl-test-{uuid.uuid4().hex}")
        client.indices.create(index=made[-1], body=definition)
        helpers.bulk(client, documents, index=made[-1], chunk_size=2000)
        client.indices.refresh(index=made[-1])
        return made[-1]

    yield SimpleNamespace(url=url, client=client, make_index=make_index)
    for name in made:
        client.indices.delete(index=name)
