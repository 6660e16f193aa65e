"""Run a recipe so that none of its processes outlives it, however it ends.

The process that the user sees forks a keeper, which starts the worker and ends all that descends
from it. The keeper has a process group of its own, so a kill of the user's group spares it; the
worker stays in the user's group, so Ctrl-C and Ctrl-Z reach it.
"""

import contextlib
import ctypes
import gc
import multiprocessing
import os
import select
import signal
import sys
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager

import psutil

GRACE = 2.0  # seconds between asking a process to end, and killing it
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def supervise(work: Callable[[], object], *, holding: AbstractContextManager[None]) -> int:
    """Return the exit status, in both processes. `holding` lasts until the last one has ended."""
    inherited = psutil.Process().children()  # such as the `tee` of `> >(tee log)`
    group = os.getpgrp()
    listening, speaking = os.pipe()  # nothing is sent: the keeper waits for it to close
    _adopt_orphans()
    if keeper := os.fork():
        os.close(listening)
        return _wait_for(keeper, speaking, spared=inherited)
    os.close(speaking)
    os.setpgid(0, 0)
    _adopt_orphans()
    with holding:
        try:
            worker = multiprocessing.get_context("fork").Process(target=_work, args=(work, group))
            worker.start()
            while worker.exitcode is None:
                if select.select([listening], [], [], 0.05)[0]:
                    return 1
            return _as_a_shell_reports(worker.exitcode)
        finally:
            _end_descendants()


def _work(work: Callable[[], object], group: int) -> None:
    os.setpgid(0, group)
    # Let glibc reuse large blocks, as the launcher's environment does for fairseq's commands.
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**28)
    collect_seldom()
    try:
        work()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def collect_seldom() -> None:
    """At Python's own threshold, looking for cycles takes a sixth of the time of torch's import."""
    gc.set_threshold(50_000)


def end_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def _wait_for(keeper: int, pipe: int, *, spared: Collection[psutil.Process]) -> int:
    received: list[int] = []

    def tell_keeper(number: int, _: object) -> None:
        if not received:
            received.append(number)
            os.close(pipe)

    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, tell_keeper)
    status = os.waitstatus_to_exitcode(os.waitpid(keeper, 0)[1])
    if status < 0:  # the keeper itself was killed
        _end_descendants(spared)
    if received:  # die of it, so that a shell's loop around the recipe stops too
        signal.signal(received[0], signal.SIG_DFL)
        signal.raise_signal(received[0])
    return _as_a_shell_reports(status)


def _end_descendants(spared: Collection[psutil.Process] = ()) -> None:
    ending = signal.SIGTERM
    while children := [child for child in psutil.Process().children() if child not in spared]:
        family = list(children)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                family += child.children(recursive=True)
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(ending)
        psutil.wait_procs(family, timeout=GRACE)
        ending = signal.SIGKILL


def _as_a_shell_reports(status: int) -> int:
    return status if status >= 0 else 128 - status


def _adopt_orphans() -> None:
    """A descendant whose parent dies becomes this process's child, where it can be found."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value))
