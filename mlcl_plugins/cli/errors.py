"""A fault that the user can mend ends a command with one message."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from mlcl_plugins.files.errors import InputError, describe, is_out_of_gpu_memory, note
from mlcl_plugins.files.extras import naming_missing_extras


@contextmanager
def reporting_errors() -> Iterator[None]:
    try:
        with naming_missing_extras():
            yield
    except BrokenPipeError:
        raise  # click ends quietly, as `| head` expects
    except (InputError, OSError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not is_out_of_gpu_memory(error):
            raise
        note(describe(error))
        sys.exit(1)
