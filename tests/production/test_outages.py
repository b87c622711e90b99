import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg
import pytest

from tests.service.store.postgres import PASSWORD
from tests.waiting import until


@pytest.fixture
def disk():
    """A small file system of the test's own."""
    with tempfile.TemporaryDirectory(prefix="greywatch-disk-") as folder:
        command = ["mount", "-t", "tmpfs", "-o", "size=48m,mode=1777", "tmpfs", folder]
        if subprocess.run(command, capture_output=True).returncode:
            pytest.skip("mounting a tmpfs needs root")
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def filled(disk):
    with (disk / "filler").open("wb", buffering=0) as filler, suppress(OSError):
        for _ in range(48):
            filler.write(bytes(1 << 20))
    yield
    (disk / "filler").unlink()


@contextmanager
def stopped(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def ride_out(outage, site, service, capture, undisturbed):
    sensor = site.read(service.url, capture)
    service.await_flows()
    with outage:
        sensor.says("cannot deliver.*503.*spooling")
        until(lambda: service.readiness() == 503)
        assert service.http.get("/healthz").status_code == 200
    until(lambda: service.readiness() == 200)
    assert sensor.end() == 0, sensor.log
    assert service.incidents() == undisturbed
    assert PASSWORD not in service.run.log


def test_a_database_that_crashes_and_returns_loses_nothing(site, server, capture, undisturbed):
    service = site.serve("--database", server.new_database())
    ride_out(stopped(server), site, service, capture, undisturbed)


def test_a_full_disk_under_sqlite_loses_nothing(disk, site, capture, undisturbed):
    ride_out(filled(disk), site, site.serve("--data-dir", disk), capture, undisturbed)


def test_a_full_disk_under_postgresql_loses_nothing(disk, site, server, capture, undisturbed):
    """Only its tables are there. With no room for its own log, the server stops."""
    server.own(tables := disk / "tables")
    with psycopg.connect(server.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE TABLESPACE small LOCATION '{tables}'")
        connection.execute("CREATE DATABASE cramped TABLESPACE small")
        try:
            service = site.serve("--database", server.url("cramped"))
            ride_out(filled(disk), site, service, capture, undisturbed)
        finally:
            connection.execute("DROP DATABASE cramped WITH (FORCE)")
            connection.execute("DROP TABLESPACE small")
