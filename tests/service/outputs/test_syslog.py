import json
import re
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from greywatch.errors import GreywatchError
from greywatch_service.outputs.receiver import DeliveryError
from greywatch_service.outputs.syslog import Syslog
from tests.service.outputs.receivers import FACTS, notice_of
from tests.waiting import free_port, until

RSYSLOG = shutil.which("rsyslogd", path="/usr/sbin:/usr/bin")
HOSTILE = 'a" severity="low\n<0>1 - - - - - - forged\x00\x1b[2J é'


@pytest.fixture(scope="module")
def notice():
    return notice_of(console="https://ids.example.org", sensor=HOSTILE)


@pytest.fixture
def folder():
    """pytest's own is too long a path for a socket."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


def pairs(text):
    found = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")(?: |$)', text)
    assert " ".join(map("=".join, found)) == text
    return {name: json.loads(value) for name, value in found}


def test_a_message_is_one_line_of_rfc_5424_in_which_a_name_stays_a_value(notice):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        Syslog(f"127.0.0.1:{server.getsockname()[1]}").send([notice])
        message = server.recv(65536).decode("ascii")
    *header, text = message.split(" ", 7)
    time = "2023-11-14T22:15:00.000000+00:00"
    assert header == ["<131>1", time, socket.gethostname(), "greywatch", "-", "incident", "-"]  # local0.err
    assert message.isprintable()
    assert pairs(text) == {
        "severity": "high",
        "summary": "10.0.0.7 tried 100 ports on 192.168.1.4 in under a second; none was seen open",
        "incident": notice.incident.id,
        **FACTS,
        "sensor": r'a" severity="low\n<0>1 - - - - - - forged\x00\x1b[2J é',
        "url": f"https://ids.example.org/#/incidents/{notice.incident.id}",
    }


@pytest.mark.skipif(not RSYSLOG, reason="rsyslog is not installed")
def test_rsyslog_reads_every_transport(folder, notice):
    port, log = free_port(), folder / "log"
    (folder / "conf").write_text(f"""
        module(load="imudp") input(type="imudp" address="127.0.0.1" port="{port}")
        module(load="imtcp") input(type="imtcp" address="127.0.0.1" port="{port}")
        module(load="imuxsock" SysSock.Use="off")
        input(type="imuxsock" socket="{folder}/socket" useSpecialParser="off")
        template(name="parts" type="string" string="%inputname% %pri-text% %app-name% %msgid%|%msg%\\n")
        if $app-name == "greywatch" then action(type="omfile" file="{log}" template="parts")
    """)

    def is_sent(address, count=1):
        with suppress(DeliveryError):
            Syslog(address).send([notice] * count)
            return True

    with subprocess.Popen([RSYSLOG, "-n", "-f", folder / "conf", "-i", folder / "pid"]) as server:
        try:
            for address in (f"tcp://127.0.0.1:{port}", f"udp://localhost:{port}", f"unix://{folder}/socket"):
                until(lambda address=address: is_sent(address))
            assert is_sent(f"eve+tcp://127.0.0.1:{port}", 2)
            until(lambda: log.exists() and log.read_text().count("\n") == 5)
        finally:
            server.terminate()
    headers, texts = zip(*(line.split("|") for line in log.read_text().splitlines()), strict=True)
    assert set(headers) == {f"{way} local0.err greywatch incident" for way in ("imudp", "imtcp", "imuxsock")}
    assert [json.loads(text)["event_type"] for text in texts if text.startswith("{")] == ["alert"] * 2
    assert [pairs(text)["class"] for text in texts if not text.startswith("{")] == ["Probe"] * 3


def test_a_stream_socket_gets_lines(folder, notice):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "socket"))
        server.listen()
        Syslog(str(folder / "socket")).send([notice, notice])
        with server.accept()[0] as link, link.makefile() as lines:
            assert [line[:6] for line in lines] == ["<131>1"] * 2


@pytest.mark.parametrize(("scheme", "kind"), [("tcp", socket.SOCK_STREAM), ("udp", socket.SOCK_DGRAM)])
def test_a_port_where_nothing_listens_is_a_failure(notice, scheme, kind):
    with socket.socket(type=kind) as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
    with pytest.raises(DeliveryError, match="Connection refused"):
        Syslog(f"{scheme}://127.0.0.1:{port}").send([notice])


@pytest.mark.parametrize(
    "address",
    ["", "http://host", "udp://", "udp://host:0", "tcp://host:99999", "dev/log", "udp://a..b", "[::1"],
)
def test_a_bad_address_is_refused_at_the_start(address):
    with pytest.raises(GreywatchError, match="--syslog must be"):
        Syslog(address)
