"""Undo the segmentation of subword-nmt, SentencePiece and OpenNMT, and drop control tokens."""

import re

_MARK = re.compile(r"@@(?: |$)|[▁￭]|<0x[0-9A-F]{2}>")
_BYTES = re.compile(r"<0x[0-9A-F]{2}>(?: ?<0x[0-9A-F]{2}>)*")  # for a character without a piece
_JOINER = re.compile(r"@@(?: |$)| ?￭ ?")
# A sentence's start and end, padding, an unknown piece, and multilingual models' language codes.
_CONTROL_TOKEN = re.compile(
    r"</?s>|<(?:pad|eos|bos|blank|<?unk>?)>|<\|\w+\|>|<extra_id_\d+>|__[a-z]{2,3}__|>>\w+<<"
    r"|(?<!\S)(?:[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2})(?= ▁)"
)


def has_subwords(text: str) -> bool:
    return bool(_MARK.search(text))


def is_control_token(word: str) -> bool:
    return bool(_CONTROL_TOKEN.fullmatch(word))


def whole_words(text: str) -> list[str]:
    text = _CONTROL_TOKEN.sub("▁" if "▁" in text else " ", text)
    text = text.replace(" ", "").replace("▁", " ") if "▁" in text else _JOINER.sub("", text)
    return _BYTES.sub(_decode, text).split()


def _decode(pieces: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", pieces[0])).decode(errors="replace")
