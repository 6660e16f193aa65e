"""A teacher that grades the model's own samples."""

import json
from pathlib import Path

import pytest
import torch
from commands import mlcl, recipe
from toy_dialog import toy_pairs, write_table
from toy_pretrained import log_of, order

from mlcl_plugins.api import Responder, fine_tune
from mlcl_plugins.dialog.data.exact import exact_line, exact_pairs
from mlcl_plugins.dialog.data.logs import ChatLog, Reading
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.dialog.data.turns import ChatPair, Turn, alternating
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.files.store import resuming
from mlcl_plugins.files.writing import write_lines
from mlcl_plugins.tasks.dialog_folder import DialogFolder
from mlcl_plugins.workflows.dialog.weighting.best_answers import _Sampler, write_best_answers
from mlcl_plugins.workflows.dialog.weighting.weigh_context import weigh_by_context

SHORTER = "def score(chats):\n    return [-len(chat[-1]['content']) for chat in chats]"


def best_answers(toy, adapted, out, teacher):
    options = {"samples": 4, "precision": "fp32", "seed": 1, "scores": out.with_name("weights")}
    write_best_answers(adapted.model, teacher, toy.data, out=out, **options)
    return [json.loads(line) for line in out.read_text().splitlines()]


def test_an_answer_gives_way_only_to_the_best_of_the_samples_that_beat_it(toy, adapted, tmp_path):
    seen = {}

    def shorter(chats):
        for *_, query, answer in chats:
            seen.setdefault(query["content"], []).append(len(answer["content"]))
        return [-len(chat[-1]["content"]) for chat in chats]

    records = best_answers(toy, adapted, tmp_path / "best.jsonl", shorter)
    pairs = list(exact_pairs(toy.data, "train"))
    assert [record["prompt"][-1]["content"] for record in records] == [p.query for p in pairs]
    assert [len(record["response"]) for record in records] == [min(seen[p.query]) for p in pairs]
    changed = [r["response"] != pair.response for r, pair in zip(records, pairs, strict=True)]
    assert any(changed) and all(record["response"] for record in records)

    ties = best_answers(toy, adapted, tmp_path / "ties.jsonl", lambda chats: [1] * len(chats))
    assert [record["response"] for record in ties] == [pair.response for pair in pairs]


def test_samples_follow_the_seed_and_not_the_run_that_saved_the_weights(toy, adapted, tmp_path):
    checkpoint = torch.load(adapted.model, weights_only=False)
    checkpoint["extra_state"]["previous_training_time"] += 1
    torch.save(checkpoint, tmp_path / "slower.pt")
    contexts = [pair.context for pair in exact_pairs(toy.data, "train")][:8]

    def samples(model, seed):
        with resuming(tmp_path / "samples") as (store, _):
            return _Sampler(model, toy.data, 4, "fp32", seed).answers(contexts, store)

    first = samples(adapted.model, seed=1)
    assert samples(tmp_path / "slower.pt", seed=1) == first
    assert samples(adapted.model, seed=2) != first


def test_a_sampled_call_replaces_no_answer(toy, adapted, tmp_path, monkeypatch):
    tools = [{"type": "function", "function": {"name": "pour"}}, {"type": "web_search"}]
    listing = Turn.of({"role": "system", "content": "", "tools": tools})
    brew = Turn.of(order(1)["messages"][1])
    pairs = [
        ChatPair((listing, Turn("user", "Tea?")), "No."),
        ChatPair(alternating(["Milk?"]), "", extras=brew.extras),
    ]
    samples = [
        '<tool_call>\n{"name": "brew", "arguments": {}}\n</tool_call>',
        "[pour(cups=2, milk=True)]",
        "It is brewing.",
    ]
    monkeypatch.setattr(DialogFolder, "chat_pairs", lambda *_: pairs)
    monkeypatch.setattr(_Sampler, "answers", lambda _, asked, store: dict.fromkeys(asked, samples))

    def longer(chats):
        return [len(chat[-1]["content"]) for chat in chats]

    records = best_answers(toy, adapted, tmp_path / "best.jsonl", longer)
    assert records[0]["response"] == "It is brewing."


def test_the_recipe_trains_on_the_best_answers_and_exports_them(adapted, tmp_path):
    log = write_table(
        tmp_path / "log.tsv", [(q, f"{a} {q} and so on") for q, a in toy_pairs()[:60]]
    )
    (tmp_path / "check.py").write_text(SHORTER)
    run, teacher = tmp_path / "run", f"{tmp_path}/check.py:score"
    settings = {"precision": "fp32", "epochs": 8, "train_options": "--lr 0.03", "bpe": 20}
    fine_tune(log, run, pretrained=adapted.base, teacher=teacher, **settings)

    logged, best = ([p.response for p in exact_pairs(run / d, "train")] for d in ("data", "best"))
    assert all(len(new) <= len(old) for old, new in zip(logged, best, strict=True))
    assert best != logged
    mlcl("dialog", "export-weights", run / "weights", run / "data", "--out", tmp_path / "out")
    records = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [record["messages"][-1]["content"] for record in records] == best


def test_a_comparison_trains_only_the_default_on_the_best_answers(adapted, tmp_path):
    log, run = write_table(tmp_path / "log.tsv", toy_pairs()[:60]), tmp_path / "run"
    (tmp_path / "check.py").write_text(SHORTER)
    options = ["--pretrained", adapted.base, "--teacher", f"{tmp_path}/check.py:score"]
    options += ["--systems", "default", "--seeds", 1, "--mmi", "none", "--precision", "fp32"]
    done = recipe("compare", log, run, *options)
    assert done.returncode == 0, done.stderr
    for system, data in {"plain": "data", "default": "best"}.items():
        stored = read_checkpoint(run / f"{system}.1/checkpoint_best.pt", task="contrastive_dialog")
        assert Path(stored["cfg"]["task"]["data"]).name == data


def test_the_best_answers_are_read_back_as_they_were_written(tmp_path, capsys):
    call = Turn.of(order(1)["messages"][1])
    after_no_result = (Turn("user", "Tea?"), call, Turn("tool", ""), Turn("user", "Well?"))
    pairs = [
        ChatPair(alternating(["Tea?"]), "  Yes.\n", "7", rejected="No."),
        ChatPair(alternating(["Milk?"]), "", "7", extras=call.extras),  # its earlier turns were cut
        ChatPair(after_no_result, '["tea"]'),
        ChatPair(alternating(["Human: Tea?\n\nAssistant:"]), "Yes."),
    ]
    for written in (pairs, pairs[:1]):
        write_lines(tmp_path / "best.jsonl", map(exact_line, written))
        log = ChatLog(tmp_path / "best.jsonl", Reading(history=4, whole=True, is_prepared=True))
        assert [answer.pair for answer in log.answers()] == written
    assert not capsys.readouterr().err


@pytest.mark.parametrize(("room", "kept"), [(3, []), (4, ["xyz"])])
def test_a_sample_that_the_limit_cut_off_is_discarded(toy, adapted, monkeypatch, room, kept):
    sampler = _Sampler(adapted.model, toy.data, 1, "fp32", 1)
    codec, context = sampler.task.chat.codec, alternating(["tea?"])
    asked, sample = codec.context_ids(context), [codec.ids(letter)[0] for letter in "xyz"]
    monkeypatch.setattr(codec, "limit", len(codec.prompt(context)) + room + 1)
    _, logits = sampler._network.begin(torch.tensor([asked]), torch.tensor([sample]))
    may_go_on = (logits.softmax(1) > 0).sum() > 1
    assert may_go_on == bool(kept)
    assert sampler._finished(asked, [[*sample, PAD, PAD]]) == kept


def test_named_answers_give_way_and_the_report_tells_of_unequal_updates(
    adapted, tmp_path, monkeypatch
):
    def chat(number):
        asked = [{"role": "user", "content": f"{drink} {number}?"} for drink in ("tea", "milk")]
        answer = {"role": "assistant", "content": "tea " * 12 + "zzz", "name": "Ann"}
        return {"messages": [asked[0], answer, asked[1], answer]}

    log, run = log_of(tmp_path, map(chat, range(10))), tmp_path / "run"
    (tmp_path / "check.py").write_text(SHORTER)
    monkeypatch.setattr(_Sampler, "answers", lambda _, asked, store: {c: ["tea"] for c in asked})
    settings = {"precision": "fp32", "epochs": 1, "batch_size": 2}
    fine_tune(log, run, pretrained=adapted.base, teacher=f"{tmp_path}/check.py:score", **settings)

    logged, best = (list(exact_pairs(run / data, "train")) for data in ("data", "best"))
    assert [pair.response for pair in best] == ["tea"] * 16
    assert [(p.context, p.extras) for p in best] == [(p.context, p.extras) for p in logged]
    warnings = json.loads((run / "metrics.json").read_text())["warnings"]
    # A new first answer splits each of the 8 conversations in two, and a batch holds two.
    assert any("had 8 updates and the plain one 4," in warning for warning in warnings)
    assert "number of updates" not in (run / "report.html").read_text()


def test_a_teacher_that_tells_no_answers_apart_gets_a_warning(toy, adapted, tmp_path, capsys):
    def zero(chats):
        return [0] * len(chats)

    weigh_by_context(str(adapted.base), zero, toy.data, tmp_path / "weights", precision="fp32")
    assert "zero gives every answer the same score" in capsys.readouterr().err


def test_a_reranking_judge_reads_the_roles_of_the_conversation(adapted):
    seen = []
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "tea?"}]
    responder = Responder(
        adapted.model, rerank_path=lambda c: seen.extend(c) or [0] * len(c), history=2
    )
    responder.respond([turns])
    assert seen and all(chat[:-1] == turns and chat[-1]["role"] == "assistant" for chat in seen)
