import gzip
import os
import shutil
from itertools import count

import pytest

from greywatch_sensor.flowlogs import tail as module
from greywatch_sensor.flowlogs.tail import Tail


class Log:
    """Writes numbered lines, and rotates as logrotate does."""

    def __init__(self, folder):
        self.path, self.written, self._ticks = folder / "conn.log", b"", count(2 * 10**9)

    def write(self, lines, path=None):
        start = self.written.count(b"\n")
        self.append(b"".join(b"line %d\n" % number for number in range(start, start + lines)), path)

    def append(self, text, path=None):
        with (path or self.path).open("ab") as file:
            file.write(text)
        self._touch(path or self.path)
        self.written += text

    def rotated(self, number):
        return self.path.with_name(f"conn.log.{number}")

    def rotate(self, way):
        for old in sorted(self.path.parent.glob("conn.log.*"), reverse=True):
            old.rename(old.with_name(f"conn.log.{int(old.name[9]) + 1}{old.name[10:]}"))
        if "copy" in way:
            shutil.copy(self.path, self.rotated(1))
            self._touch(self.rotated(1))
            os.truncate(self.path, 0)
        else:
            self.path.rename(self.rotated(1))
        if "gzip" in way:
            self.rotated("1.gz").write_bytes(gzip.compress(self.rotated(1).read_bytes()))
            self._touch(self.rotated("1.gz"))
            self.rotated(1).unlink()

    def _touch(self, path):
        os.utime(path, (next(self._ticks),) * 2)


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "GRACE_SECONDS", 0)
    return Log(tmp_path)


def drain(tail):
    return b"".join(tail.read() for _ in range(20))


def test_a_half_written_line_waits_for_its_end(log):
    tail = Tail(log.path)
    assert drain(tail) == b""
    log.append(b"one\ntw")
    assert drain(tail) == b"one\n"
    log.append(b"o\n")
    assert drain(tail) == b"two\n"


@pytest.mark.parametrize("way", ["rename", "copy", "rename, gzip", "copy, gzip"])
@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("restarts", [False, True])
def test_every_line_comes_once_through_rotation(log, way, rotations, restarts):
    log.write(5)
    log.rotate(way)
    before = len(log.written)  # a file that was rotated before the first start is not read
    log.write(300)
    tail = Tail(log.path, module.Place(modified=(2 * 10**9 + 10) * 10**9))
    read = drain(tail)
    for _ in range(rotations):
        log.write(7)
        log.rotate(way)
        log.write(500)  # so that the new file has outgrown the old place
    if restarts:
        tail.close()
        tail = Tail(log.path, tail.place)
    assert read + drain(tail) == log.written[before:]


def test_a_writer_may_finish_the_renamed_file_before_it_starts_the_new_one(log):
    log.write(3)
    read = drain(tail := Tail(log.path))
    log.rotate("rename")
    log.path.touch()
    read += drain(tail)
    log.write(2, log.rotated(1))
    log.write(4)
    assert read + drain(tail) == log.written


def test_lines_written_between_the_copy_and_the_truncation_come_once(log):
    log.write(300)
    shutil.copy(log.path, log.rotated(1))
    log.write(2)
    os.utime(log.rotated(1), (3 * 10**9,) * 2)
    read = drain(tail := Tail(log.path))
    os.truncate(log.path, 0)
    log.write(3)
    assert read + drain(tail) == log.written


def test_an_old_file_that_is_gone_is_warned_of_and_other_logs_are_left_alone(log, caplog):
    log.write(3)
    read = drain(tail := Tail(log.path))
    tail.close()
    log.path.unlink()
    log.path.with_name("conn-summary.log").write_text("other\n")
    os.utime(log.path.with_name("conn-summary.log"), (3 * 10**9,) * 2)
    log.write(2)
    assert read + drain(Tail(log.path, tail.place)) == log.written
    assert "any unread lines there are lost" in caplog.text
