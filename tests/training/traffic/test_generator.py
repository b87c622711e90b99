import json
import shutil
import subprocess

import numpy as np
import pyarrow as pa
import pytest
from scapy.layers.inet import IP, TCP
from scapy.utils import rdpcap

from greywatch import Detector, live
from greywatch.incidents import find_incidents
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Rules
from greywatch_sensor.meter import Meter
from greywatch_training.traffic import dataset, scenarios
from greywatch_training.traffic.scene import Scene
from greywatch_training.traffic.views import SETTINGS, UNSEEN, View


def scene_of(*names, seed=0, most=300, **options):
    scene = Scene(np.random.default_rng(seed), 300, 100, **options)
    for name in names:
        scene.play(scenarios.FAMILIES[name], most)
    return scene


@pytest.mark.parametrize("family", scenarios.FAMILIES.values(), ids=scenarios.FAMILIES)
def test_every_family_gives_valid_records_of_its_own_class(family):
    table = pa.concat_tables(
        filter(None, (dataset.examples_of(scene_of(family.name, seed=s)) for s in range(4)))
    )
    checked = RecordReader(Rules(live.SCHEMA, live.SCHEMA.names, {})).table(table)
    assert sum(len(batch.values) for batch in checked) == len(table)
    assert set(table["label"].to_pylist()) | {"normal"} == {family.label, "normal"}


def test_a_seed_gives_the_same_table_and_another_seed_does_not():
    assert dataset.generate(range(10), 5) == dataset.generate(range(10), 5) != dataset.generate(range(10), 6)


def test_the_unseen_families_are_in_no_training_scene():
    unseen = {family.name for family in (*scenarios.UNSEEN_ORDINARY, *scenarios.UNSEEN_ATTACKS)}
    trained = (*scenarios.ORDINARY, *scenarios.ATTACKS, *scenarios.BRIEF_ORDINARY, *scenarios.BRIEF_ATTACKS)
    assert unseen.isdisjoint(family.name for family in trained)


def test_scapy_reads_the_packets_with_good_checksums_and_unbroken_sequences(tmp_path):
    scene_of("root_exploit", ipv6_share=0).write(tmp_path / "shell.pcap")
    expected = {}
    for packet in rdpcap(str(tmp_path / "shell.pcap"))[:12]:
        ip, tcp, rebuilt = packet[IP], packet[TCP], packet[IP].copy()
        del rebuilt.chksum
        assert IP(bytes(rebuilt)).chksum == ip.chksum
        assert expected.get(ip.src, tcp.seq) == tcp.seq
        expected[ip.src] = tcp.seq + ip.len - 40 + ("S" in tcp.flags)
    assert len(expected) == 2


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_tshark_counts_the_connections_that_were_generated(tmp_path):
    scene = scene_of("backend_calls", "connection_flood", seed=3, ipv6_share=0.5)
    scene.write(tmp_path / "web.pcap")
    command = [
        "tshark",
        "-n",
        "-r",
        tmp_path / "web.pcap",
        "-Y",
        "tcp.flags == 2",
        "-T",
        "fields",
        "-e",
        "tcp.stream",
    ]
    streams = set(subprocess.check_output(command, stderr=subprocess.DEVNULL).split())
    begun = sum(((rows["now"] >= 0) & (rows["now"] < 330)).sum() for e in scene.episodes for rows in e.opened)
    assert len(streams) == pytest.approx(begun, abs=3)


def test_a_victims_errors_are_no_attack(tmp_path):
    tables = (dataset.examples_of(scene_of("udp_scan", seed=seed)) for seed in range(8))
    rows = pa.concat_tables(tables).to_pandas()
    assert set(rows["label"][rows["port_use"] == "error"]) == {"normal"}
    assert set(rows["label"][rows["protocol"] == "udp"]) == {"Probe"}


@pytest.mark.parametrize("view", [View.zeek, View.netflow])
def test_what_a_flow_log_lacks_is_missing_and_not_zero(view):
    table = dataset.examples_of(scene_of("ftp_jobs"), view)
    assert all(table[name].null_count == len(table) > 0 for name in UNSEEN & set(table.column_names))


def test_a_one_way_capture_holds_no_exchange():
    table = dataset.examples_of(scene_of("resolver", one_way=True))
    assert set(table["returned_bytes"].to_pylist()) == {0}


def test_the_live_model_finds_attacks_amid_ordinary_traffic_and_nothing_else(greywatch, tmp_path):
    families = ("browsing", "monitoring", "ssh_jobs", "syn_scan", "udp_reflection", "cleartext_guessing")
    result = greywatch("data", "generate", *families, "--seed", 4242, "--out", tmp_path / "mixed.pcap")
    attacks = [truth for truth in map(json.loads, result.stdout.splitlines()) if truth["label"] != "normal"]
    incidents = find_incidents(
        dataset.metered(tmp_path / "mixed.pcap", Meter(SETTINGS)), Detector.load("live")
    )
    assert sorted((i.label, i.source) for i in incidents) == sorted(
        (t["label"], t["attacker"]) for t in attacks
    )


def test_the_command_lists_the_families_and_names_a_mistyped_one(greywatch, tmp_path):
    assert ["syn_scan", "Probe"] in map(str.split, greywatch("data", "generate").stdout.splitlines())
    result = greywatch("data", "generate", "browsing", "synscan", "--out", tmp_path / "none.pcap")
    assert result.returncode == 2 and "'synscan'; did you mean syn_scan?" in result.stderr
