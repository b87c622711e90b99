import os
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta, timezone
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.dot11 import Dot11
from scapy.layers.inet import ICMP, IP, UDP, fragment
from scapy.sendrecv import sniff
from scapy.utils import wrpcap

from greywatch import kdd99
from greywatch.errors import FormatError, GreywatchError
from greywatch_sensor.frames import Frames, pack_frames
from greywatch_sensor.meter import MAX_BATCH_ROWS, FileMeter, Meter, MeterSettings
from greywatch_sensor.packets import FATES
from greywatch_sensor.reading import read_flows
from greywatch_sensor.scapy_packets import frames_of

STEPS = st.sampled_from([0, 0, 0.001, 0.001, 0.3, 2, 70, 1e6, -0.5, -5, -1e6])


@cache
def assorted(wire):
    ip = IP(src="10.0.0.1", dst="10.0.0.2")
    talk = wire.session("> PA USER a\r\n", "< PA 530 No\r\n", "> R", server=("10.0.0.2", 21))
    probes = [ip / UDP(sport=40000, dport=port) for port in range(6)]
    others = [*fragment(ip / UDP() / bytes(40), 16), ip / ICMP(type=3) / probes[0], b"junk"]
    return [bytes(packet) for packet in (*(packet for _, packet in talk), *probes, *others)]


def metered(wire, blocks):
    meter, batches = wire.meter(max_connections=4, max_half_open=2, max_datagrams=2), []
    for block in blocks:
        frames = wire.frames(block)
        batches += meter.feed(frames)
        frames.data[:] = 0xFF  # as a kernel ring does once a block is handed back
    return wire.rows([*batches, *meter.flush()]), meter.counters()


@given(st.lists(st.tuples(STEPS, st.integers(0, 19), st.booleans()), min_size=20, max_size=80))
def test_records_do_not_depend_on_how_frames_are_cut_into_blocks(wire, script):
    times = np.cumsum([step for step, _, _ in script])
    traffic = [(time, assorted(wire)[number]) for time, (_, number, _) in zip(times, script, strict=True)]
    cuts = [0, *(position for position, (_, _, cut) in enumerate(script) if cut), len(script)]
    assert metered(wire, [traffic[start:end] for start, end in pairwise(cuts)]) == metered(wire, [traffic])


@given(
    st.lists(
        st.tuples(st.integers(0, 19), st.integers(0, 60), st.binary(max_size=3), st.integers(0, 70)),
        min_size=10,
    )
)
def test_every_mutated_frame_is_accounted_for(wire, script):
    frames = [(assorted(wire)[number], at, patch, cut) for number, at, patch, cut in script]
    traffic = [
        (0, (frame[:at] + patch + frame[at + len(patch) :])[: 70 - cut]) for frame, at, patch, cut in frames
    ]
    rows, counters = metered(wire, [traffic])
    assert counters["packets"] == sum(counters[fate] for fate in FATES) == len(traffic)
    assert counters["metered"] == sum(row["src_packets"] + row["dst_packets"] for row in rows if row["final"])


def test_no_read_is_out_of_bounds():
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "GREYWATCH_TEST_DATA": os.devnull}
    properties = [
        "-m",
        "pytest",
        "-q",
        "-pno:cacheprovider",
        __file__,
        "-k",
        "mutated or cut_into or outside",
    ]
    run = subprocess.run([sys.executable, *properties], env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr


def test_an_index_that_points_outside_its_data_is_undecodable(wire):
    data, index = pack_frames([(assorted(wire)[0], 40, 0, 101)] * 3)
    index["offset"] = [-1, 81, 2**62]
    meter = wire.meter()
    meter.feed(Frames(data, index))
    assert meter.counters()["undecodable"] == 3


def test_batches_are_bounded_and_have_the_documented_columns(wire):
    header = assorted(wire)[0]
    flood = [(0, header[:12] + number.to_bytes(4) + header[16:]) for number in range(20_000)]
    meter = wire.meter(max_connections=30_000, schemas=("kdd99",))
    batches = [*meter.feed(wire.frames(flood)), *meter.flush()]
    assert sum(map(len, batches)) == 20_000 > 2 * max(map(len, batches)) == 2 * MAX_BATCH_ROWS
    own = [
        "ts",
        "src_ip",
        "src_port",
        "dst_ip",
        "dst_port",
        "src_packets",
        "dst_packets",
        "flow_id",
        "revision",
        "final",
    ]
    assert batches[0].schema.names == [*own, *kdd99.SCHEMA.names]
    assert batches[0].schema == meter.empty_batch().schema
    assert batches[0]["ts"][0].as_py() == datetime.fromtimestamp(wire.epoch, UTC)


def test_a_bad_setting_is_named():
    with pytest.raises(GreywatchError, match="max_connections is 0; it must be from 2"):
        MeterSettings(max_connections=0)


def test_packets_from_scapys_sniff_give_the_records_of_the_file(wire, tmp_path):
    packets = [wire.ether / packet for _, packet in wire.session("> PA hello")]
    for number, packet in enumerate(packets):
        packet.time = wire.epoch + number / 8
    wrpcap(str(tmp_path / "a.pcap"), packets)
    meter, batches = wire.meter(), []
    sniff(offline=str(tmp_path / "a.pcap"), prn=lambda packet: batches.extend(meter.feed(frames_of(packet))))
    assert wire.rows([*batches, *meter.flush()]) == wire.rows(read_flows([tmp_path / "a.pcap"]))
    meter.feed(frames_of(packet.payload for packet in packets))
    assert [row["src_bytes"] for row in wire.rows(meter.flush())] == [5]


def test_scapy_packets_of_an_unknown_link_are_refused_by_name():
    with pytest.raises(FormatError, match="Dot11"):
        frames_of(Dot11())


DARPA_SERVICES = {
    **{name: name for name in ("http", "telnet", "finger", "smtp", "ftp", "auth", "ssh", "sunrpc", "exec")},
    **{"ftp-data": "ftp_data", "x-server": "X11", "rsh": "shell", "rlogin": "login", "lpr": "printer"},
    **{"pop-2": "pop_2", "pop-3": "pop_3", "nfsd": "other", "unknown": "other"},
}


def test_every_listed_darpa_session_is_found(wire, public_data):
    folder = public_data / "captures" / "attack" / "darpa1998"
    flows = wire.rows(read_flows([folder / "sample_data01.tcpdump.gz"]))
    attacks = Counter()
    for line in (folder / "tcpdump.list").read_text().splitlines()[1:]:
        _, day, time, _, service, src_port, dst_port, src, dst, _, attack = line.split()
        start = datetime.strptime(day + time, "%m/%d/%Y%H:%M:%S").replace(
            tzinfo=timezone(timedelta(hours=-5))
        )
        (flow,) = (
            flow
            for flow in flows
            if (flow["src_ip"], flow["src_port"], flow["dst_ip"], flow["dst_port"])
            == (src, int(src_port), dst, int(dst_port))
            and abs(flow["ts"] - start) < timedelta(seconds=2)
        )
        # rsh's second channel goes to a port that only the first channel's payload names.
        assert flow["service"] == (
            "private" if (service, dst_port) == ("rsh", "1021") else DARPA_SERVICES[service]
        )
        assert flow["num_failed_logins"] > 0 or attack != "guess"
        attacks[attack] += 1
    assert (attacks.total(), attacks["guess"]) == (295, 4)


def test_the_public_ftp_guessing_run_has_its_thirty_failures(wire, public_data):
    flows = wire.rows(read_flows([public_data / "captures" / "attack" / "zeek" / "ftp_bruteforce.pcap.gz"]))
    assert [flow["num_failed_logins"] for flow in flows] == [1] * 30


def test_the_file_meter_gives_the_same_records(wire):
    header = assorted(wire)[0]
    frames = wire.frames([(n / 1000, header[:12] + n.to_bytes(4) + header[16:]) for n in range(50_000)])
    tables = [
        pa.Table.from_batches([*meter.feed(frames), *meter.flush()]) for meter in (Meter(), FileMeter())
    ]
    assert tables[0].equals(tables[1])
    assert len(tables[0]) >= 50_000
