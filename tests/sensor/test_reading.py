import shutil
from dataclasses import replace

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6

from benchmarks.flow_exporter import VERSIONS, export
from greywatch import Detector
from greywatch.errors import FormatError
from greywatch.incidents import find_incidents
from greywatch_sensor.frames import pack_frames
from greywatch_sensor.meter import Meter
from greywatch_sensor.packets import SECOND
from greywatch_sensor.reading import Reading, reading_for
from greywatch_sensor.settings import Exports
from tests.sensor.flowlogs.conftest import files
from tests.sensor.flowlogs.writers import SMALL, conn, event, header, jsonl, pick, probes, tsv
from tests.sensor.netflow.exports import capture, flow, reply, whole

__all__ = ["files"]

EXPORT = whole(flow(), reply())
PACKET = IP(src="10.1.1.1", dst="10.1.1.2") / TCP(sport=40000, dport=22)
SCAN = [IP(src="10.1.1.1", dst="10.1.1.2") / TCP(sport=40000, dport=port) for port in range(1, 200)]


@pytest.fixture(scope="module")
def live():
    return Detector.load("live", "cpu")


def found(detector, paths):
    return [
        (incident.label, incident.source)
        for incident in find_incidents(reading_for(detector, paths, SMALL), detector)
    ]


def test_a_capture_of_nothing_but_exports_gives_their_flows_and_says_so(files):
    ping = IP(src="192.0.2.9", dst="192.0.2.1") / ICMP()
    assert sorted(pick(files.read(capture(EXPORT, ping)), "dst_port")) == [0, 80]
    assert "the exports were not judged as packets" in files.summary


@pytest.mark.parametrize(
    ("exports", "ports"), [("auto", [22, 80, 2055]), ("only", [80]), ("ignore", [22, 2055])]
)
def test_exports_among_other_traffic_hide_no_packet(files, exports, ports):
    records = files.read(capture(EXPORT, PACKET), settings=replace(SMALL, exports=Exports(exports)))
    assert sorted(pick(records, "dst_port")) == ports


def test_a_scan_after_many_exports_is_still_found(files, live):
    assert found(live, files.save(capture(*[EXPORT] * 3000, *SCAN))) == [("Probe", "10.1.1.1")]


@pytest.mark.parametrize("model", ["live", "kdd99"])
def test_records_made_for_a_watch_give_the_same_incidents(files, model):
    six = [IPv6(src="fd00::1", dst="fd00::2") / packet[TCP] for packet in SCAN]
    detector, paths = Detector.load(model, "cpu"), files.save(capture(*SCAN, *six))
    spelt, packed = (
        find_incidents(reading_for(detector, paths, replace(SMALL, for_watch=packed)), detector)
        for packed in (False, True)
    )
    assert packed == spelt
    assert {incident.source for incident in packed} == {"10.1.1.1", "fd00::1"}


def test_a_watch_is_spared_only_the_revisions_that_repeat(files):
    syn, lookup = SCAN[0].copy(), IP(src="10.1.1.1", dst="10.1.1.2") / UDP(sport=40000, dport=9)
    refusal = IP(src="10.1.1.2", dst="10.1.1.1") / ICMP(type=3, code=3) / lookup
    frames = pack_frames(
        (bytes(packet), len(packet), seconds * SECOND, 101)
        for seconds, packet in ((0, syn), (0, lookup), (2, refusal), (2, SCAN[1]), (4, SCAN[1]))
    )

    def reports(for_watch):
        meter = Meter(replace(SMALL, for_watch=for_watch))
        records = [row for batch in (*meter.feed(frames), *meter.flush()) for row in batch.to_pylist()]
        return {(row["dst_port"], row["revision"], row["sent_packets"], row["outcome"]) for row in records}

    assert reports(False) - reports(True) == {(0, 1, 1, "unanswered"), (1, 1, 1, "unanswered")}
    assert {(9, 1, 1, "refused"), (2, 1, 2, "unanswered")} <= reports(True)


def test_a_datagram_that_only_starts_like_an_export_is_a_packet(files):
    lookup = IP(src="10.1.1.1", dst="10.1.1.2") / UDP(sport=40000, dport=2055) / (b"\0\x09" + b"payload!" * 8)
    assert pick(files.read(capture(lookup)), "dst_port") == [2055]


def test_files_of_every_kind_may_be_mixed_and_share_no_flow_id(files):
    records = files.read(tsv([conn()]), capture(PACKET, EXPORT), jsonl([event()]))
    assert sorted(pick(records, "dst_port")) == [22, 80, 80, 80, 2055]
    assert len(set(pick(records, "flow_id"))) == 5


def test_a_useless_file_keeps_no_other_from_being_read(files):
    reading = Reading(files.save(header(), tsv([conn()])), SMALL)
    assert sum(map(len, reading.until_damage())) == 1
    assert "file0 has no usable line" in str(reading.damage)


def test_a_model_that_needs_packets_refuses_a_flow_log(files, detector):
    with pytest.raises(FormatError, match="which Zeek records do not have"):
        found(detector, files.save(tsv([conn()])))


def test_detect_names_the_scanner_in_a_log_on_standard_input(greywatch):
    done = greywatch("detect", "-", input=tsv(probes(range(1, 200))) + "torn\n")
    assert done.returncode == 0
    assert "Probe" in done.stdout
    assert "10.0.0.1 tried" in done.stdout
    assert "standard input: skipped line 204" in done.stderr
    assert "199 connections; 1 bad line skipped" in done.stderr


@pytest.mark.skipif(not shutil.which("softflowd"), reason="softflowd is not installed")
@pytest.mark.parametrize("options", [*VERSIONS.values(), ("-v", "10", "-b", "-A", "nano")], ids=" ".join)
def test_a_scan_through_softflowd_is_the_scan_of_its_packets(files, live, tmp_path, options):
    (packets,) = files.save(capture(*SCAN))
    export(packets, tmp_path / "exports", *options)
    assert found(live, [tmp_path / "exports"]) == found(live, [packets]) == [("Probe", "10.1.1.1")]


def test_the_public_vertical_scan_names_its_scanner(public_data, live):
    assert found(live, [public_data / "flowlogs/slips/vertical_scan.conn.log"]) == [("Probe", "192.168.1.9")]
