"""Our tokens against transformers', for the published chat templates that TRL ships.

The conversations are model-written.
"""

import json
import re
from importlib.metadata import distribution

import pytest
import torch
from tokenizers import ByteLevelBPETokenizer
from tokenizers.processors import TemplateProcessing
from transformers import PreTrainedTokenizerFast

from mlcl_plugins.dialog.data.logs.queries import asked
from mlcl_plugins.dialog.data.turns import ChatPair
from mlcl_plugins.dialog.generator.pretrained.codec import ChatCodec
from mlcl_plugins.dialog.generator.pretrained.template import Refused

CONTROLS = re.compile(r"<[|｜][^ '\"<>]+[|｜]>|<(?:start|end)_of_turn>|\[/?INST\]")
FUNCTION = {"name": "weather", "description": "Now.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = {"type": "function", "function": {"name": "weather", "arguments": {"city": "Oslo"}}}


def said(role, content, **more):
    return {"role": role, "content": content, **more}


CODE = [said("user", "Hi"), said("assistant", "Yes?"), said("user", "Reset x.")]
CODE += [said("assistant", "    x = 0\n")]
SYSTEM = [said("system", "Be brief."), *CODE]
THOUGHT = [said("user", "2 + 2?"), said("assistant", "Four.", reasoning_content="Add them.")]
CALLING = [said("user", "Rain?"), said("assistant", "", tool_calls=[CALL])]
RESULT = [*CALLING, said("tool", '{"rain": true}'), said("assistant", "It rains.")]


def codec_for(family, with_start=True):
    template = None
    if family:
        path = distribution("trl").locate_file(f"trl/chat_templates/{family}.jinja")
        template = path.read_text("utf-8")
    controls = ["<s>", "</s>", *sorted(set(CONTROLS.findall(template or "")))]
    pieces = ByteLevelBPETokenizer()
    texts = ["a\n    x = 0\n", "<think>\n\n</think>\n\nFour."] * 3  # so line breaks merge
    pieces.train_from_iterator(texts, 300 + len(controls), special_tokens=controls)
    pieces.post_processor = TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer,
        bos_token="<s>",
        eos_token="</s>",
        chat_template=template,
    )
    return ChatCodec(tokenizer, size=len(tokenizer), limit=4096, with_start=with_start)


def example_of(codec, messages, tools=None):
    opening = [said("system", "", tools=tools)] if tools else []
    *context, answer = asked([*opening, *messages], whole=True)
    example = codec.fitted(ChatPair(tuple(context), answer.content, extras=answer.extras))
    assert codec.context(codec.context_ids(context, example.unshared)) == tuple(context)
    answered = codec.to_model(torch.tensor(example.answer)).tolist()
    return example, example.prompt + answered, codec.tokenizer.decode(answered[:-1])


PLAIN = ("smollm2", "qwen2_5", "qwen3", "llama3_1", "llama3_2", "gemma3", "phi3", "mistral")
WITH_TOOLS = ("qwen2_5", "qwen3", "llama3_1", "llama3_2")


@pytest.mark.parametrize(
    ("family", "messages", "tools", "target"),
    [
        *((family, SYSTEM, None, "x = 0") for family in (*PLAIN, "deepseek_r1_distill")),
        *((family, CALLING, TOOLS, '{"city": "Oslo"}') for family in WITH_TOOLS),
        *((family, RESULT, TOOLS, "It rains.") for family in WITH_TOOLS),
        ("gemma", CODE, None, "x = 0"),
        ("qwen3", CODE, None, "<think>\n\n</think>\n\n    x = 0\n"),
        ("qwen3", THOUGHT, None, "<think>\nAdd them.\n</think>\n\nFour."),
        ("qwen3_thinking_2507", THOUGHT, None, "Add them.\n</think>\n\nFour."),
        ("qwen3_thinking_2507", CODE, None, "</think>\n\n    x = 0\n"),
    ],
)
def test_the_tokens_are_those_of_the_rendered_conversation(family, messages, tools, target):
    codec = codec_for(family)
    example, ids, answer = example_of(codec, messages, tools)
    options = {"tools": tools, "date_string": "26 Jul 2024"}
    expected = codec.tokenizer.apply_chat_template(messages, **options)["input_ids"]
    assert ids == expected[: len(ids)]
    assert codec.tokenizer.decode(expected[len(ids) :]).strip() in ("", "</s>")
    assert target in answer and not any(m["content"] in answer for m in messages[:1])
    text = messages[-1]["content"]
    covered = "".join(text[start:end] for start, end in example.spans if start >= 0)
    assert covered.strip() == text.strip()


def test_deepseek_gets_a_call_in_its_own_spelling():
    codec = codec_for("deepseekv3")
    _, ids, _ = example_of(codec, RESULT)
    spelled = CALL | {"function": {"name": "weather", "arguments": json.dumps({"city": "Oslo"})}}
    messages = [RESULT[0], said("assistant", "", tool_calls=[spelled]), *RESULT[2:]]
    assert ids == codec.tokenizer.apply_chat_template(messages)["input_ids"]


def test_a_template_without_tools_gets_them_as_text():
    codec = codec_for("smollm2")
    example, _, answer = example_of(codec, CALLING, TOOLS)
    assert answer == '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    assert json.dumps(TOOLS[0]) in codec.tokenizer.decode(example.prompt)


@pytest.mark.parametrize(
    ("family", "messages", "cause"),
    [
        ("gemma", SYSTEM, "System role not supported"),
        ("mistral", RESULT, "roles"),
        ("phi3", RESULT, "leaves out a tool turn"),
    ],
)
def test_what_a_template_cannot_write_is_refused(family, messages, cause):
    with pytest.raises(Refused, match=cause):
        example_of(codec_for(family), messages)


def test_a_greeting_that_the_template_refuses_is_cut():
    example, _, _ = example_of(codec_for("gemma"), [said("assistant", "Welcome."), *CODE])
    assert [turn.message() for turn in example.context] == CODE[:-1]


@pytest.mark.parametrize(("with_start", "start"), [(True, "<s>"), (False, "")])
def test_a_model_without_a_template_gets_its_start_token(with_start, start):
    codec = codec_for(None, with_start)
    _, ids, _ = example_of(codec, THOUGHT)
    assert codec.tokenizer.decode(ids) == f"{start}User:\n2 + 2?\nAssistant:\nFour.</s>"
