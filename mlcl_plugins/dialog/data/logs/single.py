"""Rows that hold one pair: a query or a prompt, and a response or two."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from typing import Any

from mlcl_plugins.dialog.data.logs.messages import (
    earlier_turns,
    text_of,
    transcript_turns,
    turns_of,
)
from mlcl_plugins.dialog.data.logs.records import Malformed, Reading
from mlcl_plugins.dialog.data.logs.whole import with_tools
from mlcl_plugins.dialog.data.tokens import key_of
from mlcl_plugins.dialog.data.turns import (
    ASSISTANT,
    SYSTEM,
    USER,
    ChatPair,
    Context,
    Turn,
    alternating,
    recent,
)
from mlcl_plugins.files.errors import excerpt
from mlcl_plugins.files.tables import Row


def pairs_of(row: Row, reading: Reading) -> list[ChatPair]:
    """One pair. Read whole, a completion of several messages gives one for each answer in it."""
    values, whole = _with_prompt(row), reading.whole
    prompt = context_of(values, whole=whole)
    column = "chosen" if "chosen" in values else "response"
    context, (_, response, extras) = _answered(prompt, values, column, whole)
    rejected = None
    if values.get("rejected"):
        its_context, (_, rejected, _) = _answered(prompt, values, "rejected", whole)
        if its_context not in (context, prompt):
            raise Malformed(
                f"'{column}' and 'rejected' differ before their last turn. "
                "Give two responses to one context."
            )
    dialogue = row.cells.get("dialogue", "")
    if not dialogue and reading.turns and (len(context) > 1 or "history" in values):
        dialogue = opening_id(context, response)
    goes_on = whole and prompt and context[: len(prompt)] == prompt
    pairs = [
        ChatPair(reading.recent(context[:place]), turn.content, dialogue, extras=turn.extras)
        for place, turn in enumerate(context)
        if goes_on and place >= len(prompt) and turn.role == ASSISTANT
    ]
    context = reading.recent([*(t for t in context[:-1] if t.content or t.extras), context[-1]])
    rejected = rejected if rejected not in ("", response) else None
    return [*pairs, ChatPair(context, response, dialogue, rejected, extras)]


def prepared_pair(row: Row) -> ChatPair:
    """The pair that `exact_line` wrote. No turn is added, dropped or read for a transcript."""
    values, response = row.values, row.values["response"]
    answer = Turn.of(response) if isinstance(response, dict) else Turn(ASSISTANT, response)
    context, dialogue = tuple(map(Turn.of, values["query"])), values.get("dialogue", "")
    return ChatPair(context, answer.content, dialogue, values.get("rejected"), answer.extras)


def _with_prompt(row: Row) -> Mapping[str, Any]:
    """OpenAI nests a preference's prompt in `input`, and TRL may begin both responses with it."""
    values = row.values
    if "query" in values:
        return values
    if isinstance(nested := values.get("input"), dict):
        return {**values, **nested, "query": nested.get("messages"), "input": None}
    texts = [values["chosen"], values["rejected"]]
    are_texts = all(isinstance(text, str) and not transcript_turns(text) for text in texts)
    if are_texts and len(row.fields) == len(values):  # another column would be the prompt
        shared = os.path.commonprefix(texts)  # noqa: RUF071 (these are no paths)
        if words := re.match(r"(?s).*\S\s+", shared):
            chosen, rejected = (text[words.end() :] for text in texts)
            return {**values, "query": words[0].strip(), "chosen": chosen, "rejected": rejected}
    return values


def context_of(values: Mapping[str, object], *, whole: bool = False) -> Context:
    """The system turn, the history and the query. It is empty if there is no query."""
    if "query" not in values:
        return ()
    *lead, query = turns_of(values["query"], "query", whole=whole) or alternating([""])
    if query.content.rstrip().endswith("\n\nAssistant:") and not lead:
        *lead, query = transcript_turns(query.content)[:-1] or [query]
    if more := text_of(values.get("input"), "'input'", exact=whole):
        query = query._replace(content=f"{query.content}\n\n{more}" if query.content else more)
    earlier = earlier_turns(values["history"], whole=whole) if "history" in values else ()
    system = text_of(values.get("system"), "'system'", exact=whole)
    context = *([Turn(SYSTEM, system)] if system else []), *earlier, *lead, query
    return with_tools(context, values.get("tools")) if whole else context


def _answered(
    prompt: Context, values: Mapping[str, object], column: str, whole: bool
) -> tuple[Context, Turn]:
    """A response and its context. As messages, it may repeat the prompt or go on from it."""
    value = values[column]
    if prompt or not isinstance(value, str):
        turns = turns_of(value, column, whole=whole) or alternating([""])
    elif not (turns := transcript_turns(text_of(value, column))):
        raise Malformed(
            f"there is no prompt, and {excerpt(value)} is not a conversation. "
            "Name the prompt's column with --column query=THEIRS."
        )
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], str):
        raise Malformed(f"'{column}' is nested: it lists several texts. Give one, or messages.")
    lead = turns[:-1]
    if lead and turns[-1].role != ASSISTANT:
        raise Malformed(f"'{column}' does not end with the assistant's turn. Add or remove one.")
    repeats_the_prompt = bool(lead) and lead[0].role in (SYSTEM, USER)
    context = lead if repeats_the_prompt else prompt + lead
    if not context:
        raise Malformed(f"'{column}' answers nothing. Add a 'prompt'.")
    return with_tools(context, values.get("tools")) if whole else context, turns[-1]


def opening_id(context: Context, response: str) -> str:
    """Pairs cut from one conversation have its first two turns in common."""
    spoken = [turn.content for turn in context if turn.role != SYSTEM]
    return made_up_id(json.dumps([*spoken, response][:2]))


def made_up_id(content: str) -> str:
    return f"{key_of(content.encode(errors='replace')) % 2**64:016x}"


class Chain:
    """Earlier turns for a plain table of pairs, from the rows above."""

    def __init__(self, history: int) -> None:
        self._history = history
        self._above: ChatPair | None = None
        self._its_dialogue = ""  # as the table gives it

    def link(self, pair: ChatPair) -> ChatPair:
        earlier = self._earlier(pair) if pair.dialogue == self._its_dialogue else []
        dialogue = self._above.dialogue if self._above and earlier else pair.dialogue
        self._its_dialogue = pair.dialogue
        self._above = dataclasses.replace(
            pair,
            context=recent(alternating([*filter(None, earlier), pair.query]), self._history),
            dialogue=dialogue or opening_id(pair.context, pair.response),
        )
        return self._above

    def _earlier(self, pair: ChatPair) -> list[str]:
        above = self._above
        if above is None:
            return []
        if pair.query == above.response:  # every turn is a query and a response
            return [*above.history, above.query]
        if pair.query == above.query:  # another response to the same turns
            return list(above.history)
        # Without an id, only a shared turn shows that two rows belong together.
        return [*above.history, above.query, above.response] if pair.dialogue else []
