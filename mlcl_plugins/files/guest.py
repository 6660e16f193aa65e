"""mlcl is a guest in the process of whoever calls its Python interface."""

import logging
import multiprocessing
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_guest() -> Iterator[None]:
    """Undo what libraries do to the whole process while they are imported.

    fairseq configures the root logger and fixes multiprocessing's start method, joblib sets an
    environment variable, and NumPy, SciPy and torch add warnings filters.
    """
    environment = dict(os.environ)
    start_method = multiprocessing.get_start_method(allow_none=True)
    root, placeholder = logging.getLogger(), logging.NullHandler()
    root.addHandler(placeholder)  # `basicConfig` leaves alone a logger that has a handler
    try:
        with warnings.catch_warnings():
            yield
    finally:
        root.removeHandler(placeholder)
        multiprocessing.set_start_method(start_method, force=True)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
