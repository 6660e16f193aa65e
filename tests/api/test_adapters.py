"""The adapters, in the real LangChain and PyTerrier."""

import asyncio

import pandas as pd
import pytest
from help_centre import DOCUMENTS

from mlcl_plugins.api import Retriever


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("PYTERRIER_HOME", str(tmp_path))


def test_langchain(help_centre):
    from langchain_core.tools import create_retriever_tool

    from mlcl_plugins.api.langchain import MlclRetriever

    retriever = MlclRetriever(help_centre, k=2)
    found, expected = retriever.invoke("Konto"), Retriever(help_centre).search("Konto", depth=2)
    assert [(each.id, each.metadata["score"]) for each in found] == expected
    assert (found[0].page_content, found[0].metadata["year"]) == (DOCUMENTS[1]["text"], 2025)
    billing = asyncio.run(retriever.ainvoke("compte", filter={"section": "billing"}))
    assert [each.id for each in billing] == ["invoice"]
    assert [each.id for each in retriever.invoke("Gift", lang="en", k=1)] == ["gift"]
    chain = retriever | (lambda documents: documents[0].metadata["title"])
    assert chain.batch(["Katze", "請求書"]) == ["Shipping a cat", "Download an invoice"]
    assert create_retriever_tool(retriever, "help", "Search").invoke("Katze") == "We ship no cat."


def test_pyterrier(help_centre):
    import pyterrier as pt

    from mlcl_plugins.api.pyterrier import Retrieve, Translate

    retriever = Retriever(help_centre)
    topics = pd.DataFrame({"qid": list("abc"), "query": ["Konto", "facture", "qqq"]}, [7, 5, 3])
    found = (Retrieve(retriever, metadata=["docno", "title", "year"]) % 2)(topics)
    assert list(found[found.qid == "a"][["docno", "score"]].itertuples(index=False)) == (
        retriever.search("Konto", depth=2)
    )
    assert list(found["rank"]) == [0, 1, 0, 1] and found.title[0] == "Delete your account"
    qrels = pd.DataFrame({"qid": list("abc"), "docno": ["delete"] * 3, "label": 1})
    table = pt.Experiment([Retrieve(help_centre)], topics, qrels, ["recip_rank"])
    assert table.recip_rank[0] == pytest.approx((1 + 1 / 2 + 0) / 3)

    weight = retriever.weighted_words("facture")["invoice"]
    assert Translate(retriever)(topics).query_toks[5] == {"invoic": weight}
    assert Translate(retriever, stem=str.upper)(topics).query_toks[5] == {"INVOICE": weight}
    stated = pd.DataFrame({"qid": ["a", "b"], "query": "Gift", "lang": ["en", None]})
    assert list((Translate(retriever) >> Retrieve(retriever) % 1)(stated).docno) == [
        "gift",
        "poison",
    ]
    columns = pt.inspect.transformer_outputs(Translate(retriever), ["qid", "query"])
    assert columns == ["qid", "query", "query_toks"] and not pt.java.started()
