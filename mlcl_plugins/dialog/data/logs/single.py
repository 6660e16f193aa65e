"""Rows that hold one pair: a query or a prompt, and a response or two."""

import dataclasses
import json
from collections.abc import Mapping

from mlcl_plugins.dialog.data.logs.messages import (
    Malformed,
    earlier_turns,
    text_of,
    transcript_turns,
    turns_of,
)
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
from mlcl_plugins.files.tables import Row


def pair_of(row: Row, history: int) -> ChatPair:
    values = row.values
    prompt = context_of(values)
    column = "chosen" if "chosen" in values else "response"
    context, response = _answered(prompt, values[column], column)
    rejected = None
    if values.get("rejected"):
        its_context, rejected = _answered(prompt, values["rejected"], "rejected")
        if its_context not in (context, prompt):
            raise Malformed(
                f"'{column}' and 'rejected' differ before their last turn. "
                "Give two responses to one context."
            )
    dialogue = row.cells.get("dialogue", "")
    if not dialogue and history and (len(context) > 1 or "history" in values):
        dialogue = opening_id(context, response)
    context = (*(turn for turn in context[:-1] if turn.content), context[-1])
    is_a_choice = rejected not in ("", response)
    return ChatPair(recent(context, history), response, dialogue, rejected if is_a_choice else None)


def context_of(values: Mapping[str, object]) -> Context:
    """The system turn, the history and the query. It is empty if there is no query."""
    if "query" not in values:
        return ()
    *lead, query = turns_of(values["query"], "query") or alternating([""])
    if more := text_of(values.get("input"), "'input'"):
        query = Turn(query.role, f"{query.content}\n\n{more}".strip())
    earlier = earlier_turns(values["history"]) if "history" in values else ()
    system = text_of(values.get("system"), "'system'")
    return *([Turn(SYSTEM, system)] if system else []), *earlier, *lead, query


def _answered(prompt: Context, value: object, column: str) -> tuple[Context, str]:
    """A response's context and text. As messages, it may repeat the prompt or go on from it."""
    if not prompt and isinstance(value, str):
        turns = transcript_turns(text_of(value, column))
    else:
        turns = turns_of(value, column) or alternating([""])
    if isinstance(value, list) and len(value) > 1 and isinstance(value[0], str):
        raise Malformed(f"'{column}' is nested: it lists several texts. Give one, or messages.")
    lead = turns[:-1]
    if lead and turns[-1].role != ASSISTANT:
        raise Malformed(f"'{column}' does not end with the assistant's turn. Add or remove one.")
    repeats_the_prompt = bool(lead) and lead[0].role in (SYSTEM, USER)
    context = lead if repeats_the_prompt else prompt + lead
    if not context:
        raise Malformed(f"'{column}' answers nothing. Add a 'prompt'.")
    return context, turns[-1].content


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
