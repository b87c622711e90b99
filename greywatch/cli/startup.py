"""Sets the interpreter up for the commands that read files."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Keeps the garbage collector off what imports make. Searching it takes a quarter of a short run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and nothing here needs them
    sys.setswitchinterval(0.0005)  # a thread back from compiled code would wait up to 5 ms for the lock
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
