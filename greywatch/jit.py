"""How loops over packets and records are compiled, and where the machine code is kept.

`jit` marks a function that Python calls. `inline` marks one that only compiled code calls.
"""

import hashlib
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, runtime
from numba.extending import register_jitable
from numpy.typing import NDArray

type Array = NDArray[Any]
type Row = Any  # one element of a structured array; compiled code reads its fields as attributes

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from (greywatch[\w.]*) import (\w*)", re.MULTILINE)

log = logging.getLogger(__name__)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the result on disk if any folder allows it."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if _cache_folder() and not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile into each caller. It cannot allocate, and so spends nothing on counting references."""
    options = {"_nrt": False, "forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, register_jitable(**options)(function))


def _candidate_folders() -> Iterator[Path]:
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR) / "greywatch"
    yield _PACKAGE / "__pycache__"
    with suppress(RuntimeError):  # a user with no home
        yield Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "greywatch"
    with suppress(OSError, AttributeError):
        # The cache holds code, so in a folder that everyone can write to it must be ours alone.
        private = Path(tempfile.gettempdir()) / f"greywatch-{os.getuid()}"
        private.mkdir(mode=0o700, exist_ok=True)
        status = private.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            yield private


@cache
def _cache_folder() -> Path | None:
    for folder in _candidate_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    log.warning("no folder is writable, so every start compiles again; set NUMBA_CACHE_DIR")
    return None


@cache
def _source(module: str) -> str:
    path = getattr(sys.modules.get(module), "__file__", None)
    return Path(path).read_text("utf-8") if path else ""


@cache
def _stamp(module: str) -> str:
    """A digest of a module and all it imports from the project, whose functions it may have inlined."""
    modules = [module]
    for name in modules:
        for package, member in _IMPORT.findall(_source(name)):
            modules += [found for found in (package, f"{package}.{member}") if found not in modules]
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()


@cache
def _announce() -> None:
    log.info("compiling for this machine; this happens once and may take half a minute")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.module = function.__module__
        self._py_file = function.__code__.co_filename

    @classmethod
    def from_function(cls, function: Callable[..., Any], _path: str) -> _Locator:
        return cls(function)

    def get_cache_path(self) -> str:
        return str(_cache_folder())

    def get_source_stamp(self) -> str:
        return _stamp(self.module)

    def get_disambiguator(self) -> str:
        return self.module + ("-checked" if numba.config.BOUNDSCHECK else "")


class _Storage(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """Numba's own cache misses edits to other files, and mixes code with and without bounds checks."""

    _impl_class = _Storage

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads the whole compiler, a third of a second that finished code does not need.
        runtime.rtsys.initialize(context)
        compiled = None
        with suppress(Exception):  # a damaged or outdated file is only a miss
            compiled = self._load_overload(signature, context)
        if compiled is None:
            _announce()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk must not stop the work
            try:
                super().save_overload(signature, compiled)
            except Exception:  # the old index cannot be read
                self.flush()
                super().save_overload(signature, compiled)
