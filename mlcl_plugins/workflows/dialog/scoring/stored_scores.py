"""A judge whose scores are stored as they come, so that a rerun pays for none twice."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mlcl_plugins import __version__
from mlcl_plugins.dialog.calibrator.judge import Conversation, Judge
from mlcl_plugins.dialog.data.blocks import batched
from mlcl_plugins.files.errors import note
from mlcl_plugins.files.reading import PathLike
from mlcl_plugins.files.staging import is_stream
from mlcl_plugins.files.store import Store, content_key


@contextmanager
def stored_judge(judge: Judge, out: PathLike | None, store: Store | None) -> Iterator[Judge]:
    """`store` serves the work on `out`. A costly judge's scores stay for good, in OUT.scores."""
    with ExitStack() as stack:
        remark = "resuming: what an earlier run scored is not scored again" if out else ""
        if judge.is_costly and out and not is_stream(out):
            path = Path(f"{Path(out)}.scores")
            store = stack.enter_context(closing(Store(path)))
            remark = f"scores in {path} are used again. Remove that file to have them anew."
        store = store or stack.enter_context(closing(Store(None)))
        yield _StoredJudge(judge, store, "" if store.is_empty() else remark)
    if judge.cut:
        note(f"{judge.cut:,} contexts were too long, and lost their oldest part")


class _StoredJudge(Judge):
    """A score serves for as long as its conversation and the judge are the same."""

    def __init__(self, judge: Judge, store: Store, remark_on_reuse: str) -> None:
        self._judge, self._store, self._remark = judge, store, remark_on_reuse
        self.name, self.identity, self.languages = judge.name, judge.identity, judge.languages
        self.seeks_relevance = judge.seeks_relevance

    def columns(self, conversations: Sequence[Conversation]) -> np.ndarray:
        return self._stored(self._judge.columns, conversations).reshape(-1, 3)

    def screen(self, conversations: Sequence[Conversation]) -> list[float]:
        if type(self._judge).screen is Judge.screen:  # then it shares what `columns` stored
            return super().screen(conversations)
        return self._stored(self._judge.screen, conversations).tolist()

    def fit(self, conversations: Sequence[Conversation]) -> list[float]:
        if type(self._judge).fit is Judge.fit:
            return super().fit(conversations)
        return self._stored(self._judge.fit, conversations).tolist()

    def harm(self, conversations: Sequence[Conversation]) -> list[float]:
        return self._judge.harm(conversations)

    def _stored(
        self, score: Callable[..., Any], conversations: Sequence[Conversation]
    ) -> np.ndarray:
        keys = [content_key(__version__, self.identity, score.__name__, c) for c in conversations]
        distinct = dict(zip(keys, conversations, strict=True))
        missing = [key for key in distinct if key not in self._store]
        if self._remark and len(missing) < len(distinct):
            note(self._remark)
            self._remark = ""
        for block in batched(missing, self._judge.batch_size):
            scores = np.asarray(score([distinct[key] for key in block]), np.float64)
            self._store.add({key: row.tobytes() for key, row in zip(block, scores, strict=True)})
        return np.frombuffer(b"".join(self._store[key] for key in keys))
