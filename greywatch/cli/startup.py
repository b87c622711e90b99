"""Shortens the start of the commands that are often run on small files."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Keeps the garbage collector off what imports make. Searching it takes a quarter of a short run."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and nothing here needs them
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
