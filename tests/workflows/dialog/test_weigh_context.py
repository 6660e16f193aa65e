import json
import math

import numpy as np
import pytest
import torch
from commands import mlcl, mlcl_error
from pytest import approx
from toy_dialog import prepared, write_table
from toy_pretrained import Reference

from mlcl_plugins.api import Calibrator
from mlcl_plugins.dialog.data.turns import Turn
from mlcl_plugins.dialog.weighting.context import queries_given_back
from mlcl_plugins.dialog.weighting.score_store import read_scores
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.weighting import weigh_context


def weighed(toy, base, out):
    mlcl("dialog", "weigh-context", base, toy.calibrator, toy.data, "--out", out)
    return read_scores(out, DialogFolder(toy.data).pairs("train"))


@torch.no_grad()
def test_the_scores_are_transformers_own_likelihood_ratios(toy, adapted, tmp_path):
    stored, reference = weighed(toy, adapted.base, tmp_path / "w"), Reference(adapted.base)
    pairs, (scores,) = DialogFolder(toy.data).chat_pairs("train"), stored.by_response()
    checked = []
    for row, pair in list(enumerate(pairs))[::6]:
        given, blind = (reference.log_probs([q], pair.response)[:-1] for q in (pair.query, ""))
        spans = reference.tokenizer(pair.response, return_offsets_mapping=True)["offset_mapping"]
        first, second, *_ = [*pair.response.split(), ""]
        in_second = [len(first) < end <= len(f"{first} {second}") for _, end in spans]
        if (first + second).isalpha() and second and second.lower() not in pair.query.lower():
            gain = float((given - blind)[in_second].sum())
            checked.append(scores[row][1])
            assert scores[row][1] == approx(np.clip((gain + 4) / 10, 0, 1), abs=1e-4)
    assert len(set(checked)) > 3

    judged = Calibrator(toy.calibrator).score(pair.texts for pair in pairs)
    assert stored.pair_means() == approx([score.predicted for score in judged], abs=1e-5)
    for kind in ("shuffled", "filtered", "pt"):
        mlcl(
            "dialog",
            "reweigh",
            kind,
            toy.data,
            "--scores",
            tmp_path / "w",
            "--out",
            tmp_path / kind,
        )


@torch.no_grad()
def test_a_query_is_given_back_as_transformers_would_have_it(adapted):
    network = load_generator(adapted.reverse, reverse=True, untuned=True).model.network
    reference, texts = (
        Reference(adapted.base),
        [("tea?", "i love tea"), ("tea?", "no"), ("so", "a")],
    )
    expected = [
        math.log(
            reference.log_probs([""], query).sum() / reference.log_probs([answer], query).sum()
        )
        for query, answer in texts
    ]
    exchanges = [(Turn("user", query), Turn("assistant", answer)) for query, answer in texts]
    assert queries_given_back(network, exchanges) == approx(expected, abs=1e-4)


@pytest.mark.parametrize("answer", ["parcel {} was sent on monday", "why is {} late"])
def test_copying_loses_only_in_a_log_that_seldom_copies(adapted, tmp_path, answer):
    rows = [(f"parcel {n} were sent on monday", answer.format(n + 200)) for n in range(200)]
    rows[0] = ("is it late now", "so is it late now")
    held_out = (
        write_table(tmp_path / "valid.tsv", [("a", "b")]),
        write_table(tmp_path / "test.tsv", [("c", "d")]),
    )
    options = ["--valid", held_out[0], "--test", held_out[1], "--pretrained", adapted.base]
    data = prepared(write_table(tmp_path / "log.tsv", rows), tmp_path / "data", *options)
    mlcl("dialog", "weigh-context", adapted.base, adapted.reverse, data, "--out", tmp_path / "w")
    mlcl("dialog", "export-weights", tmp_path / "w", data, "--out", tmp_path / "w.jsonl")
    records = list(map(json.loads, (tmp_path / "w.jsonl").read_text().splitlines()))
    weights = [[weight for *_, weight in record["weights"]] for record in records]
    if answer.startswith("parcel"):
        assert all(set(own) == {r["end_weight"]} for own, r in zip(weights, records, strict=True))
        assert len({record["end_weight"] for record in records}) > 10
    else:
        assert records[0]["end_weight"] == min(record["end_weight"] for record in records)
        assert max(weights[0][1:]) < records[0]["end_weight"] / 2


def test_only_a_pretrained_reverse_model_scores_pairs(toy, adapted, tmp_path):
    for model, cause in ((adapted.model, "is a forward model"), (toy.reverse, "is an LSTM")):
        arguments = [adapted.base, model, toy.data, "--out", tmp_path / "w"]
        assert cause in mlcl_error("dialog", "weigh-context", *arguments)


def test_it_goes_on_after_a_kill(toy, adapted, tmp_path, monkeypatch):
    whole, real, blocks = (
        weighed(toy, adapted.base, tmp_path / "whole"),
        weigh_context.token_gains,
        [],
    )

    def killed_once(network, examples):
        blocks.append(examples[0].prompt)
        if len(blocks) == 2:
            raise MemoryError
        return real(network, examples)

    monkeypatch.setattr(weigh_context, "_BLOCK_PAIRS", 100)
    monkeypatch.setattr(weigh_context, "token_gains", killed_once)
    with pytest.raises(MemoryError):
        weigh_context.weigh_by_context(
            str(adapted.base), toy.calibrator, toy.data, tmp_path / "w", precision="fp32"
        )
    resumed = weighed(toy, adapted.base, tmp_path / "w")
    assert blocks[2] == blocks[1] != blocks[0]
    assert resumed.columns == approx(whole.columns, abs=1e-4)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["w", "whole"]


def test_a_model_that_does_not_load_is_named(toy, tmp_path):
    (tmp_path / "empty").mkdir()
    arguments = [tmp_path / "empty", toy.calibrator, toy.data, "--out", tmp_path / "w"]
    assert "empty did not load" in mlcl_error("dialog", "weigh-context", *arguments)
