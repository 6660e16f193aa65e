"""A conversation as text, written by the model's own chat template."""

import contextlib
import datetime
import json
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jinja2

from mlcl_plugins.dialog.data.turns import ASSISTANT, USER, Turn

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast

Message = dict[str, Any]

_PLAIN_TEMPLATE = (
    "{% for message in messages %}{{ message.role | capitalize }}:\n{{ message.content }}"
    "{{ eos_token if loop.last and message.role == 'assistant' else '\n' }}{% endfor %}"
    "{{ 'Assistant:\n' if add_generation_prompt else '' }}"
)
_TODAY = datetime.datetime(2024, 7, 26)  # what Llama 3's template says where it has no clock
_MARK = "mlcl_probe"  # is looked for in what the template writes
_FUNCTION = {"name": _MARK, "description": "", "parameters": {"type": "object", "properties": {}}}


class Refused(ValueError):
    """Why the template cannot write a conversation."""


class ChatTemplate:
    """A model without one gets plain lines, behind its start token if `with_start`."""

    def __init__(self, tokenizer: "PreTrainedTokenizerFast", *, with_start: bool) -> None:
        if not tokenizer.chat_template:
            starts = with_start and tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
            tokenizer.chat_template = "{{ bos_token }}" * starts + _PLAIN_TEMPLATE
        tokenizer.chat_template = _with_fixed_date(tokenizer.chat_template)
        self._tokenizer = tokenizer
        controls = {t.content for t in tokenizer.added_tokens_decoder.values() if t.special}
        self.control = re.compile("|".join(map(re.escape, sorted(controls))) or "(?!)")

        answer = {"role": ASSISTANT, "content": ""}
        call = {"id": "123456789", "type": "function", "function": {"name": _MARK, "arguments": {}}}
        spellings = (_with_objects, _with_strings)
        known = (
            spell for spell in spellings if self._writes(spell(answer | {"tool_calls": [call]}))
        )
        self._spell_calls = next(known, _as_text)
        self.has_calls = self._spell_calls is not _as_text
        self.has_reasoning = self._writes(answer | {"reasoning_content": _MARK})
        self._has_tools = self._writes(answer, [{"type": "function", "function": _FUNCTION}])

    def render(self, turns: Sequence[Turn], *, as_prompt: bool = False) -> str:
        """Raise `Refused` if the template fails, or passes over a turn in silence."""
        turns = [Turn(role, self.escaped(text), self.escaped(more)) for role, text, more in turns]
        text = self._render(turns, as_prompt)
        for place, turn in enumerate(turns):
            if turn.role != ASSISTANT and turn.content.strip() not in text:  # or it is reworded
                changed = [*turns[:place], turn._replace(content=_MARK), *turns[place + 1 :]]
                if self._render(changed, as_prompt) == text:
                    raise Refused(f"it leaves out a {turn.role} turn")
        return text

    def escaped(self, text: str) -> str:
        """A zero-width space keeps a typed `<|im_end|>` from ending the turn."""
        return self.control.sub(lambda found: f"{found[0][0]}\u200b{found[0][1:]}", text)

    def _render(self, turns: Sequence[Turn], as_prompt: bool) -> str:
        messages = [turn.message() for turn in turns]
        messages = [self._spell_calls(m) if "tool_calls" in m else m for m in messages]
        tools = messages[0].pop("tools", None)
        if tools and not self._has_tools:
            listed = "\n".join(["Tools:", *map(_json, tools)])
            messages[0]["content"], tools = f"{messages[0]['content']}\n\n{listed}".lstrip(), None
        if tools and not messages[0]["content"]:  # that system turn only held them
            del messages[0]
        return self._apply(messages, tools, as_prompt)

    def _apply(self, messages: list[Message], tools: list | None, as_prompt: bool) -> str:
        try:
            return self._tokenizer.apply_chat_template(
                messages,
                tools=tools,
                add_generation_prompt=as_prompt,
                tokenize=False,
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise Refused(str(error)) from None

    def _writes(self, answer: Message, tools: list | None = None) -> bool:
        with contextlib.suppress(Refused):
            return _MARK in self._apply([{"role": USER, "content": "?"}, answer], tools, False)
        return False


def _with_fixed_date(template: str | dict[str, str]) -> Any:
    """Otherwise a run, and a model's answers, would differ from day to day."""
    if isinstance(template, dict):
        return {name: _with_fixed_date(each) for name, each in template.items()}
    clock = r"""strftime_now\(\s*(['"])(.*?)\1\s*\)"""
    return re.sub(clock, lambda call: f"{call[1]}{_TODAY.strftime(call[2])}{call[1]}", template)


def _with_objects(message: Message) -> Message:
    """transformers' own convention for a call's arguments."""
    return message


def _with_strings(message: Message) -> Message:
    """OpenAI's convention, which DeepSeek's templates follow."""
    calls = [
        call | {"function": call["function"] | {"arguments": _json(call["function"]["arguments"])}}
        for call in message["tool_calls"]
    ]
    return message | {"tool_calls": calls}


def _as_text(message: Message) -> Message:
    """For a template that knows no calls, in the spelling of Hermes and Qwen."""
    calls = (f"<tool_call>\n{_json(c['function'])}\n</tool_call>" for c in message["tool_calls"])
    return {"role": ASSISTANT, "content": "\n".join(filter(None, [message["content"], *calls]))}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
