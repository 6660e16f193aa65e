"""A teacher that grades the model's own samples."""

import json

from commands import mlcl
from toy_dialog import toy_pairs, write_table

from mlcl_plugins.api import Responder, fine_tune
from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.workflows.dialog.weighting.best_answers import write_best_answers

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


def test_a_reranking_judge_reads_the_roles_of_the_conversation(adapted):
    seen = []
    turns = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "tea?"}]
    responder = Responder(
        adapted.model, rerank_path=lambda c: seen.extend(c) or [0] * len(c), history=2
    )
    responder.respond([turns])
    assert seen and all(chat[:-1] == turns and chat[-1]["role"] == "assistant" for chat in seen)
