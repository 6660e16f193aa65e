"""The columns of each shape of chat log. The first shape that a record fits is its own."""

from mlcl_plugins.files.tables import Shape

VERDICT_KEYS = ("label", "thumbs", "thumb", "feedback", "vote")
NESTED = (
    *("query", "response", "chosen", "rejected", "history", "messages", "label", "labels"),
    *("system", "input", "tools"),
)


def _spelled(column: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, column)


_LABEL = _spelled("label", *VERDICT_KEYS[1:])
_DIALOGUE = _spelled("dialogue", "dialog", "dialogue_id", "dialog_id")
_ANY_ID = _DIALOGUE | _spelled("dialogue", "conversation_id", "conv_id", "session_id", "thread_id")
_PROMPT = _spelled("query", "prompt", "instruction")
_COMPLETION = _spelled("response", "completion", "output")
_PREFERENCE = {"preferred_output": "chosen", "non_preferred_output": "rejected"}  # OpenAI's
_BESIDE_MESSAGES = ("label", "system", "tools", "kto_tag")
_BESIDE_A_PROMPT = ("history", "input", *_BESIDE_MESSAGES)

PAIRS = Shape(
    ("query", "response", "quality", "dialogue"),
    2,
    _DIALOGUE | _LABEL,
    by_name=("history", "label"),
)
OTHERS = (
    Shape(
        ("chosen", "rejected"),
        2,
        _PROMPT
        | _spelled("query", "question", "conversations", "messages")
        | _PREFERENCE
        | _ANY_ID,
        by_name=("query", "quality", "dialogue", *_BESIDE_A_PROMPT),
    ),
    Shape(
        ("messages",),
        1,
        _spelled("messages", "conversations", "conversation", "turns")
        | {"functions": "tools"}
        | _ANY_ID
        | _LABEL,
        by_name=("quality", "dialogue", *_BESIDE_MESSAGES),
        is_flat=False,
    ),
    Shape(
        ("query", "response", "quality"),
        2,
        _PROMPT | _COMPLETION | _ANY_ID | _LABEL,
        by_name=("dialogue", "rejected", *_BESIDE_A_PROMPT),
    ),
    Shape(
        ("dialogue", "speaker", "text"),
        3,
        _ANY_ID
        | _LABEL
        | _spelled("speaker", "role")
        | _spelled("text", "content", "utterance", "message"),
        by_name=("quality", "label"),
    ),
    Shape(("text", "labels"), 2, by_name=("episode_done", "quality"), is_flat=False),  # ParlAI
)
