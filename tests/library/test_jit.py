import os
import subprocess
import sys

import pytest

from greywatch import jit

INNER = "from greywatch.jit import inline\n@inline\ndef inner():\n    return {}\n"
OUTER = """
import logging
from greywatch_inner import inner
from greywatch.jit import jit
logging.basicConfig(level=logging.INFO)
print(jit(lambda: inner())())
"""


def test_code_is_compiled_again_only_when_something_it_imports_changes(tmp_path):
    def run(value):
        (tmp_path / "greywatch_inner.py").write_text(INNER.format(value))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-B", tmp_path / "outer.py"], env=environment, capture_output=True
        )
        return int(done.stdout), b"compiling" in done.stderr

    (tmp_path / "outer.py").write_text(OUTER)
    assert [run(1), run(1), run(2)] == [(1, True), (1, False), (2, True)]
    for stored in (tmp_path / "greywatch").iterdir():
        stored.write_bytes(b"damaged")
    assert [run(2), run(2)] == [(2, True), (2, False)]


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    """No folder can be made under the package or the home. Gives the one left to try."""
    monkeypatch.setattr(jit, "_PACKAGE", jit.Path(os.devnull))
    monkeypatch.setattr(jit.numba.config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr(jit.tempfile, "tempdir", str(tmp_path))
    jit._cache_folder.cache_clear()
    yield tmp_path / f"greywatch-{os.getuid()}"
    jit._cache_folder.cache_clear()


def test_a_read_only_install_caches_in_a_private_temporary_folder(unwritable):
    assert jit.jit(lambda: 3)() == 3
    assert list(unwritable.glob("*.nbc"))


def test_a_temporary_folder_that_others_can_write_to_is_not_trusted(unwritable, caplog):
    unwritable.mkdir()
    unwritable.chmod(0o777)
    assert jit.jit(lambda: 3)() == 3
    assert not list(unwritable.iterdir())
    assert "NUMBA_CACHE_DIR" in caplog.text
