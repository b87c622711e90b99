"""How loops over packets and records are compiled, and where the machine code is kept.

`jit` marks a function that Python calls. `inline` marks one that only compiled code calls.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching, compiler, runtime, serialize
from numba.extending import register_jitable
from numpy.typing import NDArray

type Array = NDArray[Any]
type Row = Any  # one element of a structured array; compiled code reads its fields as attributes

_PACKAGE = Path(__file__).parent
_IMPORT = re.compile(r"^from (greywatch[\w.]*) import (.*)", re.MULTILINE)

log = logging.getLogger(__name__)


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call, release the GIL, and keep the result on disk if any folder allows it."""
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if (folder := _cache_folder()) and not numba.config.DISABLE_JIT:
        dispatcher._cache = _Cache(function, folder)
        dispatcher._compilation_chain_init_hook = lambda: None  # it searches every package for plug-ins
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
def _imports(module: str) -> list[str]:
    """The project's modules that it names, among names that are no module's."""
    return [
        name
        for package, members in _IMPORT.findall(_source(module))
        for name in (package, *(f"{package}.{member}" for member in re.findall(r"\w+", members)))
    ]


@cache
def _stamp(module: str) -> str:
    """A digest of a module and all it imports from the project, whose functions it may have inlined."""
    modules = [module]
    for name in modules:
        modules += [found for found in _imports(name) if found in sys.modules and found not in modules]
    return _digest(numba.__version__, sys.version, *map(_source, modules))


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:16]


@cache
def _announce() -> None:
    log.info("compiling for this machine, which takes up to half a minute; later runs skip this")


class _Cache(caching.NullCache):  # type: ignore[misc]
    """A file for each compiled form, named for all that it depends on, so that none is ever out of date.

    Numba's own cache misses edits to other files, mixes code with and without bounds checks, and serves the
    old code if a process dies between writing the index and the data.
    """

    def __init__(self, function: Callable[..., Any], folder: Path) -> None:
        self._function, self._folder = function, folder
        code, name = function.__code__, re.sub(r"\W", "", function.__name__)
        # Installs that share a folder leave each other's files alone.
        self._family = f"{function.__module__}.{name}-{_digest(code.co_filename)}"
        self._edition = f"{self._family}-{_stamp(function.__module__)}"

    def _path(self, signature: Any, codegen: Any) -> Path:
        enclosed = serialize.dumps([cell.cell_contents for cell in self._function.__closure__ or ()])
        source = self._function.__code__.co_firstlineno, enclosed
        form = _digest(source, signature, codegen.magic_tuple(), numba.config.BOUNDSCHECK)
        return self._folder / f"{self._edition}-{form}.nbc"

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Finished code needs only the runtime. Numba's cache loads the whole compiler, a third of a second.
        runtime.rtsys.initialize(context)
        try:
            content = pickle.loads(self._path(signature, context.codegen()).read_bytes())
            return compiler.CompileResult._rebuild(context, *content)
        except Exception:  # a damaged file is only a miss
            _announce()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            log.warning("%s uses a large global, so every start compiles it again", self._function.__name__)
            return
        path = self._path(signature, compiled.codegen)
        *content, environments = compiled._reduce()
        # Loading an environment imports its module, which for Numba's own takes tens of milliseconds.
        content.append([environment for environment in environments if environment.consts])
        with suppress(OSError):  # a full disk must not stop the work
            for old in self._folder.glob(f"{self._family}-*"):
                if not old.name.startswith(self._edition):
                    old.unlink()
            part = path.with_suffix(f".{os.getpid()}")
            part.write_bytes(serialize.dumps(content))
            part.replace(path)
