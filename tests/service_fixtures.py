"""A running service, for its own tests and for those of its page."""

import json

import httpx
import pytest
from commands import mlcl
from serving_fixtures import serving

QUERY = "kleine Zange aus Stahl"
MARKUP = "<img src=x onerror='window.ran=1'></li><script>window.ran=1</script>"
GOOD = {"query": QUERY, "document": "pliers-steel-small", "position": 1}


@pytest.fixture(scope="module")
def service(bundle, shop, tmp_path_factory):
    """The sample, and a document of markup with a word too long for a phone."""
    root = tmp_path_factory.mktemp("service")
    odd = {"_id": "<b>odd</b>", "title": f"😀 Xylophon {MARKUP}", "text": f"{'w' * 200} xylophon"}
    corpus = (shop.collection / "corpus.jsonl").read_text("utf-8")
    (root / "corpus.jsonl").write_text(corpus + json.dumps(odd) + "\n", "utf-8")
    mlcl("clir", "bundle", bundle, "--documents", root / "corpus.jsonl", "--out", root / "bundle")
    (root / "glossary.tsv").write_text("source\ttarget\nPinzette\tforceps\n")
    options = ["--feedback", root / "marks.tsv", "--allow-host", "search.example"]
    options += ["--glossary", root / "glossary.tsv"]
    with serving(root / "bundle", *options) as running, client_of(running) as running.client:
        running.bundle, running.marks = root / "bundle", root / "marks.tsv"
        yield running


def client_of(service):
    return httpx.Client(base_url=service.url, timeout=120, trust_env=False)


def marks_in(path):
    return [line.split("\t")[:4] for line in path.read_text().splitlines()[1:]]
