"""What of each conversation a pretrained model can read, and an account of the rest."""

import dataclasses
from collections import Counter

from mlcl_plugins.dialog.data.logs import Answer, ChatLog
from mlcl_plugins.dialog.data.turns import USER, ChatPair
from mlcl_plugins.files.errors import InputError, warn
from mlcl_plugins.files.extras import naming_missing_extras
from mlcl_plugins.text.pretrained import Pretrained


class Fitting:
    def __init__(self, name: str, limit: int | None) -> None:
        with naming_missing_extras():  # without --pretrained, preparing needs no torch
            from mlcl_plugins.dialog.generator.pretrained.loading import load_codec

        self.base = Pretrained.find(name)
        self._codec = load_codec(self.base, limit)
        self.limit = self._codec.limit
        if limit and limit > self.limit:
            warn(f"{name} reads only {self.limit:,} tokens, so that is the limit.")
        self._counts: Counter[str] = Counter()
        self._longest = 0

    def fit(self, answer: Answer, log: ChatLog) -> tuple[ChatPair, int] | str:
        """The pair as the model will read it, with its number of tokens; or why it is dropped."""
        from mlcl_plugins.dialog.generator.pretrained.template import Refused

        pair = answer.pair
        try:
            example = self._codec.fitted(pair)
        except Refused as cause:
            if any(turn.role == USER for turn in pair.context):
                log.fault(
                    InputError(
                        f"{log.path}:{answer.row.line}: the chat template of {self.base.name} "
                        f"refuses this conversation ({cause}). Change it, or give another model."
                    )
                )
            return "the chat template refuses the conversation"
        if not example:
            return f"over {self.limit:,} tokens even without earlier rounds (--max-context-tokens)"
        message = pair.answer.message()
        self._longest = max(self._longest, example.size)
        self._counts.update(
            cut=example.context != pair.context,
            calls=len(message.get("tool_calls", ())),
            reasoning="reasoning_content" in message,
        )
        return dataclasses.replace(pair, context=example.context), example.size

    def summary(self) -> list[str]:
        template, counts = self._codec.template, self._counts
        calls = "" if template.has_calls else ", written as text since the chat template has none"
        reasoning = "kept" if template.has_reasoning else "left out, since the template has none"
        lines = {
            "cut": "cut {:,}: lost their oldest turns, to fit the limit or the chat template",
            "calls": "tools: {:,} calls are targets" + calls,
            "reasoning": "reasoning: that of {:,} answers is " + reasoning,
        }
        return [
            f"tokens: the longest conversation has {self._longest:,}; the limit is {self.limit:,}",
            *(line.format(counts[key]) for key, line in lines.items() if counts[key]),
        ]
