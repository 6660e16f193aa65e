"""Undo the segmentation of subword-nmt, SentencePiece and OpenNMT."""

import re

_MARK = re.compile(r"@@(?: |$)|[▁￭]|<0x[0-9A-F]{2}>")
_BYTES = re.compile(r"<0x[0-9A-F]{2}>(?: ?<0x[0-9A-F]{2}>)*")  # for a character without a piece
_JOINER = re.compile(r"@@(?: |$)| ?￭ ?")


def has_subwords(text: str) -> bool:
    return bool(_MARK.search(text))


def whole_words(text: str) -> list[str]:
    text = text.replace(" ", "").replace("▁", " ") if "▁" in text else _JOINER.sub("", text)
    return _BYTES.sub(_decode, text).split()


def _decode(pieces: re.Match[str]) -> str:
    return bytes.fromhex(re.sub("<0x|>", "", pieces[0])).decode(errors="replace")
