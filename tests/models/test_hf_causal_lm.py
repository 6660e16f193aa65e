import json
import math
import shutil

import numpy as np
import pytest
import torch
from commands import fairseq, mlcl
from toy_dialog import SIZES, hypotheses, prepared, toy_pairs, train, write_table
from toy_pretrained import Reference, as_messages, causal

from mlcl_plugins.api import InputError, Responder
from mlcl_plugins.dialog.data.batches import on_device
from mlcl_plugins.files.reading import read_lines
from mlcl_plugins.models.likelihood import log_likelihoods
from mlcl_plugins.models.loading import load_generator

GPT2_PROMPT = "{% for m in messages %}User:\n{{ m.content }}\n{% endfor %}{{ 'Assistant:\n' }}"


def weights_of(checkpoint):
    return torch.load(checkpoint, weights_only=True)["model"]


def exported(checkpoint, folder):
    mlcl("dialog", "export", checkpoint, "--out", folder)
    return Reference(folder)


@pytest.fixture(scope="module")
def reference(adapted, tmp_path_factory):
    return exported(adapted.model, tmp_path_factory.mktemp("exported"))


@pytest.mark.parametrize(
    "name, end, template",
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "<|im_end|>", None),
        ("distilbert/distilgpt2", "<|endoftext|>", GPT2_PROMPT),
    ],
    ids=["SmolLM2", "GPT-2"],
)
@torch.no_grad()
def test_a_real_model_gives_transformers_numbers_and_answers(
    pretrained, tmp_path, name, end, template
):
    rows = [(f"Is {n} odd?", f'"No!" #{n}') for n in range(10)]  # GPT-2's ids 0 to 2 are !, " and #
    data = prepared(write_table(tmp_path / "pairs.tsv", rows), tmp_path / "data")
    options = [*causal(pretrained(name)), "--top-layers", 1, "--lr", 0, "--stop-min-lr", -1]
    with torch.enable_grad():
        checkpoint = train(data, tmp_path / "model", *options, "--batch-size", 1, updates=1)
    assert checkpoint.stat().st_size < 5e6
    reference = Reference(name)
    reference.tokenizer.chat_template = template or reference.tokenizer.chat_template

    task, model = load_generator(checkpoint, data=str(data))
    assert len(task.stored["pretrained"]["revision"]) == 40
    contexts, answers = on_device(task.model_pairs("train"), np.arange(2), "cpu")
    for nll, pair in zip(
        model.network.nll(contexts, answers), task.chat.texts("train"), strict=False
    ):
        expected = reference.log_probs([pair.query], pair.response, end)
        torch.testing.assert_close(-nll[: len(expected)], expected, atol=2e-3, rtol=0)

    queries = ["My dog died.", "What is the capital of France?"]
    limits = {"min_new_tokens": 1, "max_new_tokens": 8, "do_sample": False}
    expected = [reference.greedy([query], **limits) for query in queries]
    assert Responder(checkpoint, max_length=8).respond(queries) == expected


def test_an_exported_model_answers_as_the_checkpoint(toy, adapted, reference):
    queries = read_lines(toy.data / "test.raw.query")[:12]
    answers = Responder(adapted.model).respond(queries)
    assert answers == [reference.greedy([query]) for query in queries]
    assert answers != Responder(adapted.model, untuned=True).respond(queries)
    assert not any("lora" in name for name in reference.model.state_dict())


def test_the_untuned_model_is_the_base_model(adapted):
    base, limits = Reference(adapted.base), {"max_new_tokens": 5, "eos_token_id": 1}
    responder = Responder(adapted.model, untuned=True, max_length=5, history=2)
    contexts = [["tea?"], ["Hi", "Hello!", "tea?"]]
    assert responder.respond(contexts) == [base.greedy(turns, **limits) for turns in contexts]


@pytest.mark.parametrize("options", [["--beam", 3, "--nbest", 3], ["--score-reference"]])
def test_fairseq_generate_prints_text_with_transformers_scores(toy, adapted, reference, options):
    task = ["--task", "contrastive_dialog", "--path", adapted.model]
    printed = fairseq("generate", toy.data, *task, *options)
    queries = read_lines(toy.data / "test.raw.query")
    assert f"S-0\t{queries[0]}\n" in printed
    for row, [(score, text), *_] in list(hypotheses(printed).items())[:4]:
        expected = reference.log_probs([queries[row]], text).mean().item() / math.log(2)
        assert score == pytest.approx(expected, abs=1e-3)


def test_other_text_binarised_over_a_split_is_not_taken_for_its_own(toy, adapted, tmp_path):
    data = shutil.copytree(toy.data, tmp_path / "data")
    for side in ("query", "response"):
        (tmp_path / f"new.{side}").write_text("\n".join(read_lines(data / f"test.{side}")[::-1]))
    words = ["--srcdict", data / "dict.query.txt", "--tgtdict", data / "dict.query.txt"]
    files = ["--testpref", tmp_path / "new", "--destdir", data]
    fairseq("preprocess", "-s", "query", "-t", "response", *words, *files)
    with pytest.raises(InputError, match=r"test.query:1 is not the text that was binarised"):
        fairseq("generate", data, "--task", "contrastive_dialog", "--path", adapted.model)


def test_fairseq_interactive_takes_text(toy, adapted, tmp_path):
    (tmp_path / "queries").write_text("do you like Tea?\n")
    options = ["--task", "contrastive_dialog", "--path", adapted.model, "--beam", 1]
    printed = fairseq("interactive", toy.data, *options, "--input", tmp_path / "queries")
    assert [hypotheses(printed)[0][0][1]] == Responder(adapted.model).respond(["do you like Tea?"])


@torch.no_grad()
def test_mmi_scores_the_query_alone_with_the_second_adapter(toy, adapted):
    responder = Responder(adapted.model, mmi_path=adapted.reverse, mmi_weight=2, beam=3, history=2)
    (candidates,) = responder.nbest([["Hi", "Hello!", "what of tea?"]], 3)
    task, reverse = load_generator(adapted.reverse, reverse=True, data=str(toy.data))
    first = task.chat.texts("train")[0]
    assert first.query == read_lines(toy.data / "train.raw.response")[0]
    best = candidates[0]
    source, target = (torch.tensor([task.chat.codec.ids(t)]) for t in (best.text, "what of tea?"))
    assert best.backward == pytest.approx(log_likelihoods(reverse, source, target).item(), abs=1e-3)
    assert best.score == pytest.approx(best.forward + 2 * best.backward, abs=1e-3)


def test_mmi_refuses_a_reverse_model_of_another_kind(toy, adapted):
    for forward, reverse in ((adapted.model, toy.reverse), (toy.model, adapted.reverse)):
        with pytest.raises(InputError, match="does not mirror"):
            Responder(forward, mmi_path=reverse)


def test_a_checkpoint_holds_only_what_was_trained(toy, adapted, tmp_path):
    assert all("lora_" in name for name in weights_of(adapted.model))
    options = [*causal(adapted.base), "--tune", "all", "--precision", "bf16"]
    top = train(toy.data, tmp_path / "top", *options, "--top-layers", 1)
    assert all(".layers.1." in name for name in weights_of(top))
    assert {part.dtype for part in weights_of(top).values()} == {torch.float32}
    everything = train(toy.data, tmp_path / "all", *options, "--label-smoothing", 0.1)
    assert any("embed_tokens" in name for name in weights_of(everything))
    expected = exported(everything, tmp_path / "exported").greedy(["tea?"])
    assert Responder(everything).respond(["tea?"]) == [expected]


def test_label_smoothing_gives_the_update_of_fairseqs_own_criterion(toy, adapted, tmp_path):
    def trained(name, *options):
        sgd = [*causal(adapted.base), "--optimizer", "sgd", "--lr", 1, "--max-valid-steps", 1]
        return weights_of(train(toy.data, tmp_path / name, *sgd, *options, updates=1))

    ours = trained("a", "--label-smoothing", 0.3)
    stock = trained("b", "--criterion", "label_smoothed_cross_entropy", "--label-smoothing", 0.3)
    # fairseq's also spreads a little over the seven ids that mlcl adds.
    torch.testing.assert_close(ours, stock, atol=2e-3, rtol=0)
    with pytest.raises(AssertionError):
        torch.testing.assert_close(ours, trained("c"), atol=2e-3, rtol=0)


def test_workers_sum_gradients_in_fp32_beside_frozen_bf16_weights(monkeypatch):
    from fairseq.distributed import LegacyDistributedDataParallel, utils

    monkeypatch.setattr(utils, "all_reduce", lambda tensor, group: tensor)
    frozen = torch.nn.Linear(2, 2).bfloat16().requires_grad_(False)
    adapter = torch.nn.Linear(2, 2)
    for part in adapter.parameters():
        part.grad = torch.full_like(part, 1.001)  # bf16 would make it 1
    LegacyDistributedDataParallel(torch.nn.Sequential(frozen, adapter), None).all_reduce_grads()
    assert adapter.bias.grad.tolist() == pytest.approx([1.001, 1.001])


def test_resuming_repeats_an_unbroken_run(toy, adapted, tmp_path):
    whole = train(toy.data, tmp_path / "whole", *causal(adapted.base), updates=4)
    train(toy.data, tmp_path / "broken", *causal(adapted.base), updates=2)
    resumed = train(toy.data, tmp_path / "broken", *causal(adapted.base), updates=4)
    torch.testing.assert_close(weights_of(resumed), weights_of(whole))


@pytest.mark.parametrize("change", [["--top-layers", 1], ["--lora-rank", 2]])
def test_other_adapters_than_the_checkpoints_are_refused(toy, adapted, tmp_path, change):
    with pytest.raises(Exception, match="Cannot load") as refusal:
        train(
            toy.data,
            tmp_path,
            *causal(adapted.base),
            "--finetune-from-model",
            adapted.model,
            *change,
        )
    assert "differ in" in str(refusal.value.__context__)


def test_bad_options_get_one_message(toy, adapted, tmp_path):
    good = causal(adapted.base)
    for options, message in [
        (good[:-2], "Add --pretrained"),
        (causal(tmp_path), "did not load"),
        ([*good, "--lora-rank", 0], "above 0"),
        ([*good, "--finetune-from-model", toy.model], "another kind of model"),
        ([*good[:4], *SIZES, "--finetune-from-model", adapted.model], "another kind of model"),
        ([*good, "--precision", "bf16", "--amp"], "Drop one"),
    ]:
        with pytest.raises(InputError, match=message):
            train(toy.data, tmp_path / "model", *options)


def test_letter_case_reaches_the_model(adapted, tmp_path):
    rows = [(query, "OK, Sir") for query, _ in toy_pairs()]
    data = prepared(write_table(tmp_path / "pairs.tsv", rows), tmp_path / "data")
    model = train(data, tmp_path / "model", *causal(adapted.base), "--batch-size", 2, updates=25)
    assert Responder(model).respond(["tea?"]) == ["OK, Sir"]


def test_training_reads_the_earlier_turns_and_the_system_turn(adapted, tmp_path):
    chats = [
        [{"role": "system", "content": "Be Brief."}, *as_messages([f"Hi {n}", "Yes?", f"Tea {n}?"])]
        for n in range(12)
    ]
    lines = (json.dumps({"messages": [*c, {"role": "assistant", "content": "No."}]}) for c in chats)
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    data = prepared(tmp_path / "log.jsonl", tmp_path / "data")
    checkpoint = train(data, tmp_path / "model", *causal(adapted.base), updates=1)
    task = load_generator(checkpoint, data=str(data)).task
    codec, contexts = task.chat.codec, task.model_pairs("train").queries
    prompts = [codec.prompt(codec.context(row.tolist())) for row in contexts]
    template = Reference(adapted.base).tokenizer.apply_chat_template
    expected = [template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]
    assert sum(prompt in expected for prompt in prompts) == len(prompts) / 2


def test_validation_bleu_reads_the_models_text(toy, adapted, tmp_path, caplog):
    options = [*causal(adapted.base), "--finetune-from-model", adapted.model, "--lr", 1e-9]
    with caplog.at_level("INFO"):
        train(toy.data, tmp_path, *options, "--eval-bleu", "--eval-bleu-print-samples", updates=1)
    shown = [m.split(": ", 1)[1] for m in caplog.messages if m.startswith("example reference")]
    assert shown and set(shown) <= set(read_lines(toy.data / "valid.raw.response"))
