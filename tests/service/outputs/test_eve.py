import json
import re
import resource
import stat
from pathlib import Path

import pytest

from greywatch.errors import GreywatchError
from greywatch_service.outputs.eve import event
from greywatch_service.outputs.eve_log import EveLog
from greywatch_service.outputs.receiver import DeliveryError
from tests.library.incidents import flows as made
from tests.service.outputs.receivers import notice_of


@pytest.fixture(scope="module")
def notice():
    return notice_of()


def test_an_event_has_the_fields_of_a_suricata_alert():
    shell = made.flow("U2R", "128.232.110.120", "66.35.250.204", src_port=34855, at=0.25)
    found = json.loads(event(notice_of([shell], "https://ids.example.org", sensor="gate")))
    own = found.pop("greywatch")
    assert 0 <= found.pop("flow_id") < 2**53
    assert found == {
        "timestamp": "2023-11-14T22:14:00.250000+0000",
        "event_type": "alert",
        "src_ip": "128.232.110.120",
        "src_port": 34855,
        "dest_ip": "66.35.250.204",
        "dest_port": 80,
        "proto": "TCP",
        "community_id": "1:LQU9qZlK+B5F3KDmev6m5PMibrg=",
        "host": "gate",
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": 91068000,
            "rev": 1,
            "signature": "Greywatch U2R: Exploitation for Privilege Escalation",
            "category": "Attempted Administrator Privilege Gain",
            "severity": 1,
            "metadata": {
                "mitre_technique_id": ["T1068"],
                "mitre_technique_name": ["Exploitation for Privilege Escalation"],
            },
            "source": {"ip": "128.232.110.120"},
            "target": {"ip": "66.35.250.204"},
        },
    }
    assert own["url"] == f"https://ids.example.org/#/incidents/{own['id']}"
    assert (own["severity"], own["flows"], own["community_ids"]) == ("critical", 1, [found["community_id"]])


def test_a_flood_from_many_names_only_its_target():
    found = json.loads(event(notice_of(made.flood())))
    assert found["alert"]["target"] == {"ip": made.SERVER} and "source" not in found["alert"]
    assert len(found["greywatch"]["community_ids"]) == 8


def test_icmp_has_no_ports():
    pings = made.scan(source="2001:db8::1", target="fd00::2", protocol="icmp", port_use="echo")
    found = json.loads(event(notice_of(pings)))
    assert found["proto"] == "IPv6-ICMP" and "community_id" in found and "dest_port" not in found


def test_line_breaks_and_escapes_in_a_name_stay_on_the_events_line():
    line = event(notice_of(sensor='a\n{"event_type":"alert"}\x1b[2J\u2028\x85')).decode()
    assert line.isprintable()
    assert json.loads(line)["host"] == r'a\n{"event_type":"alert"}\x1b[2J\u2028\x85'


def test_the_log_and_its_older_parts_stay_within_the_cap_and_keep_the_newest(tmp_path, notice):
    log, size = EveLog(tmp_path / "logs" / "eve.json", 40_000), len(event(notice)) + 1
    for _ in range(30):
        log.send([notice] * 3)
    log.send([notice_of(sensor="last")])
    parts = sorted((tmp_path / "logs").iterdir())
    assert [part.name for part in parts] == ["eve.json", "eve.json.1", "eve.json.2", "eve.json.3"]
    assert 30_000 - 9 * size < sum(part.stat().st_size for part in parts) <= 40_000
    assert [json.loads(line) for line in parts[0].read_text().splitlines()][-1]["host"] == "last"
    assert not parts[0].stat().st_mode & stat.S_IRWXO


def test_a_log_that_was_moved_away_is_begun_again(tmp_path, notice):
    log = EveLog(tmp_path / "eve.json", 10**6)
    (tmp_path / "eve.json").rename(tmp_path / "kept")
    log.send([notice])
    assert (tmp_path / "eve.json").read_bytes() == event(notice) + b"\n"


def test_a_write_that_does_not_fit_leaves_no_half_line(tmp_path, notice):
    log, line = EveLog(tmp_path / "eve.json", 10**6), event(notice) + b"\n"
    log.send([notice])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(DeliveryError, match="File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(line) + 100, limits[1]))
        try:
            log.send([notice])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    log.send([notice])
    assert (tmp_path / "eve.json").read_bytes() == 2 * line


def test_a_dash_is_standard_output(capfdbinary, notice):
    EveLog(Path("-"), 1).send([notice])
    assert capfdbinary.readouterr().out == event(notice) + b"\n"


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "not a regular file"), ("file/eve.json", "cannot be written")]
)
def test_a_path_that_cannot_hold_a_log_is_refused_at_the_start(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(GreywatchError, match=re.escape(cause)):
        EveLog(tmp_path / name, 10**6)
