"""Chinese word segmentation."""

import functools
import logging
import warnings
from typing import Any


@functools.cache
def _segmenter() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # jieba uses pkg_resources and old regex escapes
        import jieba
    jieba.setLogLevel(logging.ERROR)
    # Built here, since jieba's own start-up trusts a marshalled cache in the shared temp folder.
    segmenter = jieba.Tokenizer()
    segmenter.FREQ, segmenter.total = segmenter.gen_pfdict(segmenter.get_dict_file())
    segmenter.initialized = True
    return segmenter


def segment_chinese(text: str) -> list[str]:
    """Words by jieba. Blanks of any width separate words and are never words themselves."""
    return [word for piece in text.split() for word in _segmenter().cut(piece)]
