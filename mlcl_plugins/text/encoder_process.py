"""A sentence encoder in a process of its own, so that it does not hold the caller's GIL."""

import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

import numpy as np

from mlcl_plugins.files.errors import InputError
from mlcl_plugins.text.encoder import SentenceEncoder


class EncoderProcess:
    """For one thread at a time. The process starts at the first call, and ends with its pipe."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._pipe: Connection | None = None

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        self._pipe = self._pipe or self._start()
        try:
            self._pipe.send(texts)
            answer = self._pipe.recv()
        except (EOFError, OSError):
            answer = InputError(f"the encoder {self._name} stopped. Check the memory, and retry.")
        if isinstance(answer, InputError):
            self._pipe = None
            raise answer
        return answer

    def _start(self) -> Connection:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        with theirs:
            context.Process(target=_encode, args=(self._name, theirs), daemon=True).start()
        return ours


def _encode(name: str, pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the parent to handle
    with suppress(EOFError, ConnectionError):
        texts = pipe.recv()
        try:
            encoder = SentenceEncoder(name)
        except InputError as error:
            return pipe.send(error)
        import torch

        torch.set_num_threads(1)  # the other cores are for the parent
        while True:
            pipe.send(encoder(texts))
            texts = pipe.recv()
