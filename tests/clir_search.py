"""Search the retrieval sample, and judge the result."""

from commands import mlcl

from mlcl_plugins.api import evaluate_runs
from mlcl_plugins.clir.search.collection import read_collection
from mlcl_plugins.clir.search.runs import read_run

LISTWISE = ("--criterion", "listwise_retrieval")


def search(shop, *options):
    return mlcl("clir", "search", shop.data, *options).stdout


def map_of(shop, tmp_path, *options, split="test"):
    search(shop, "--split", split, "--out", tmp_path / "run", *options)
    qrels = read_collection(shop.collection).splits[split]
    return evaluate_runs(qrels, {"run": read_run(tmp_path / "run")})["run"]["map"]
