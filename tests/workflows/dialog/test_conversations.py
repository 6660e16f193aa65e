"""From a log with tools to a pretrained model's batches. The conversations are model-written."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from commands import mlcl, mlcl_error
from toy_dialog import binarize, prepared, toy_pairs, train, write_table
from toy_pretrained import (
    CHATML,
    TOOL,
    Reference,
    as_messages,
    causal,
    log_of,
    order,
    save_tiny_model,
)

from mlcl_plugins.api import InputError, Responder
from mlcl_plugins.dialog.data.exact import exact_pairs
from mlcl_plugins.dialog.data.tokens import PAD
from mlcl_plugins.files.checkpoints import read_checkpoint
from mlcl_plugins.models.loading import load_generator
from mlcl_plugins.workflows.recipes.training import Schedule

SPLITS = ("train", "valid", "test")


def prepare(folder, records, base, *options):
    log = log_of(folder, records)
    return mlcl("dialog", "prepare", log, "--out", folder / "data", "--pretrained", base, *options)


def test_every_answer_reaches_training_and_a_conversation_is_one_item(adapted, tmp_path):
    summary = prepare(tmp_path, map(order, range(10)), adapted.base).stdout
    assert "read 30 pairs (language en), kept 30" in summary and "10 calls are targets" in summary
    data = binarize(tmp_path / "data", "query", "response", "--joined-dictionary")
    checkpoint = train(data, tmp_path / "model", *causal(adapted.base), updates=1)
    task, model = load_generator(checkpoint, data=str(data), untuned=True)
    task.load_dataset("train")
    assert (
        len(task.dataset("train"))
        == 8
        == Schedule(1, 1, False, 1, 1, by_conversation=True).updates(data)
    )

    batch, reference = task.dataset("train").collater([0]), Reference(adapted.base)
    nll = model.network.nll(batch["net_input"]["src_tokens"], batch["target"])
    number = int(task.chat.texts("train")[1].response.split()[-1])
    messages = [
        {"role": "system", "content": f"Tools:\n{json.dumps(TOOL)}"},
        *order(number)["messages"],
    ]
    spelled = json.dumps({"name": "brew", "arguments": {"cups": number}})
    messages[2]["content"] = f"<tool_call>\n{spelled}\n</tool_call>"
    render = reference.tokenizer.apply_chat_template
    ids = render(messages)["input_ids"]
    log_probs = reference.model(torch.tensor([ids])).logits[0].log_softmax(1)
    expected = [
        -log_probs[place - 1, ids[place]]
        for turn in (2, 4, 8)
        for place in range(
            len(render(messages[:turn], add_generation_prompt=True)["input_ids"]),
            len(render(messages[: turn + 1])["input_ids"]) - 1,  # less the line break
        )
    ]
    torch.testing.assert_close(
        nll[batch["target"] != PAD], torch.stack(expected), atol=1e-4, rtol=0
    )
    assert batch["ntokens"] == len(expected)

    with pytest.raises(InputError, match="8 training conversations have more tokens than a batch"):
        train(
            data,
            tmp_path / "small",
            *causal(adapted.base),
            "--max-tokens",
            200,
            "--max-tokens-valid",
            999,
        )


def test_prepare_says_what_it_cut_and_dropped(adapted, tmp_path):
    chats = [as_messages([f"{n} " * 30, "Hm.", f"Tea {n}?", "Yes.", ""])[:-1] for n in range(10)]
    records = [{"messages": chat} for chat in chats]
    records += [{"prompt": "Go on.", "completion": "x" * 200}]
    records += [{"prompt": "Tea?", "completion": "No.", "kto_tag": False}]
    summary = prepare(tmp_path, records, adapted.base, "--max-context-tokens", 120).stdout
    assert "cut 10: lost their oldest turns" in summary
    assert "dropped 1: over 120 tokens" in summary and "dropped 1: kto_tag is false" in summary
    pairs = [pair for split in SPLITS for pair in exact_pairs(tmp_path / "data", split)]
    assert [len(pair.context) for pair in pairs] == [1] * 20


def test_what_the_template_refuses_is_named_in_prepare(tmp_path):
    no_tools = CHATML.replace("for m in messages", "for m in messages if m.role != 'tool'")
    base = save_tiny_model(tmp_path / "base", template=no_tools)
    plain = [{"prompt": query, "completion": response} for query, response in toy_pairs()]
    log = log_of(tmp_path, [plain[0], order(1), *plain])
    command = ("dialog", "prepare", log, "--out", tmp_path / "data")
    error = mlcl_error(*command, "--pretrained", base)
    assert "log.jsonl:2: the chat template" in error and "leaves out a tool turn" in error
    assert (
        "1: the chat template refuses" in mlcl(*command, "--pretrained", base, "--skip-bad").stdout
    )
    assert "Add --pretrained" in mlcl_error(*command, "--max-context-tokens", 9)


def test_training_never_skips_an_answer_that_does_not_fit(tmp_path):
    base = save_tiny_model(tmp_path / "base", max_position_embeddings=100)
    rows = [(query, "x" * 200) for query, _ in toy_pairs()]
    data = prepared(write_table(tmp_path / "pairs.tsv", rows), tmp_path / "data")
    with pytest.raises(InputError, match=r"train\.response:1: .* more than 100 tokens"):
        train(data, tmp_path / "model", *causal(base))


def test_an_answer_keeps_its_indentation_and_loses_the_templates_opening(tmp_path):
    opening = "{{ '[]' if loop.last and m.role == 'assistant' }}{{ m.content }}"
    base = save_tiny_model(tmp_path / "base", template=CHATML.replace("{{ m.content }}", opening))
    log = log_of(tmp_path, ({"prompt": q, "completion": "  x = 0"} for q, _ in toy_pairs()))
    data = prepared(log, tmp_path / "data", "--pretrained", base)
    checkpoint = train(data, tmp_path / "model", *causal(base), "--batch-size", 2, updates=30)
    responder = Responder(checkpoint)
    (best,) = responder.nbest(["tea?"], 1)[0]
    assert (best.text, best.tokens) == (
        "  x = 0",
        len(responder._task.chat.codec.ids("[]  x = 0")) - 1,
    )
    assert responder.respond([["a", "b", "tea " * 5000]])[0]

    state = read_checkpoint(checkpoint, task="contrastive_dialog")
    del state["task_state"]["max_context_tokens"]  # as release 0.3.0 wrote it
    torch.save(state, tmp_path / "released.pt")
    assert Responder(tmp_path / "released.pt").respond(["tea?"]) == ["x = 0"]


def test_stored_data_of_version_4_trains(adapted, tmp_path):
    """Never regenerate version-4.zip."""
    shutil.unpack_archive(Path(__file__).with_name("version-4.zip"), tmp_path)
    checkpoint = train(tmp_path / "data", tmp_path / "model", *causal(adapted.base), updates=1)
    task = load_generator(checkpoint, data=str(tmp_path / "data")).task
    call, code, _ = task.chat.texts("test")
    assert (task.chat.codec.limit, call.answer.text, code.response[:7]) == (600, "brew", "    x =")
    assert code.context[0].message()["tools"] == [TOOL]
