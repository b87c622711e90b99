"""A PostgreSQL server of the tests' own, on a loopback port."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from tests.waiting import free_port, until

PASSWORD = "pa55-of-the-tests"
QUICK = ("fsync=off", "unix_socket_directories=", "listen_addresses=127.0.0.1")


class Server:
    def __init__(self, programs, folder, options):
        self._programs, self._folder, self._options = programs, folder, options
        self._numbers = itertools.count()
        self.port = free_port()
        self._user = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            self._user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self.own(folder)
        (folder / "password").write_text(PASSWORD)
        (folder / "password").chmod(0o644)
        command = [programs / "initdb", "data", "-U", "greywatch", "--pwfile=password", "--auth=password"]
        command += ["--no-sync", "--encoding=UTF8", "--locale=C"]
        subprocess.run(command, check=True, capture_output=True, **self._user)

    def own(self, folder):
        """Gives a folder to the server's user."""
        folder.mkdir(exist_ok=True)
        os.chown(folder, self._user.get("user", -1), self._user.get("group", -1))

    def url(self, name):
        return f"postgresql://greywatch:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        command = [self._programs / "postgres", "-D", "data", "-p", str(self.port)]
        command += [f"--{option}" for option in self._options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._user)
        ready = [self._programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        until(lambda: subprocess.run(ready).returncode == 0)

    def stop(self):
        """At once, as in a crash."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def frozen(self):
        """It keeps its connections open, and answers on none."""
        own = self._process.pid
        os.kill(own, signal.SIGSTOP)
        with subprocess.Popen(["ps", "-o", "pid=", "--ppid", str(own)], stdout=subprocess.PIPE) as listing:
            children = list(map(int, listing.stdout))
        try:
            for child in children:
                os.kill(child, signal.SIGSTOP)
            yield
        finally:
            for process in (*children, own):
                os.kill(process, signal.SIGCONT)


@contextmanager
def running(options=QUICK):
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        pytest.skip("PostgreSQL is not installed")
    # Not in pytest's own folder, which another user cannot enter.
    with tempfile.TemporaryDirectory(prefix="greywatch-postgres-") as folder:
        server = Server(Path(found[0]).parent, Path(folder), options)
        server.start()
        try:
            yield server
        finally:
            server.stop()
