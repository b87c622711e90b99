import shutil
import subprocess

import pytest
from msgspec.structs import replace
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, ICMPv6EchoRequest, IPv6
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from greywatch_sensor.reading import read_flows
from greywatch_service.outputs.community_id import community_id
from tests.library.incidents import flows as made
from tests.service.outputs.receivers import notice_of

# From baseline/baseline_deflt.json of https://github.com/corelight/community-id-spec.
PUBLISHED = {
    "1:LQU9qZlK+B5F3KDmev6m5PMibrg=": "tcp 128.232.110.120 34855 66.35.250.204 80",
    "1:d/FP5EW3wiY1vCndhwleRRKHowQ=": "udp 192.168.1.52 54585 8.8.8.8 53",
    "1:/qFaeAR+gFe1KYjMzVDsMv+wgU4=": (
        "tcp 2001:470:e5bf:dead:4957:2174:e82c:4887 63943 2607:f8b0:400c:c03::1a 25"
    ),
    "1:X0snYXpgwiv9TZtqg64sgzUn6Dk=": "icmp 192.168.0.89 0 192.168.0.1 0",
    "1:+TW+HtLHvV1xnGhV1lv7XoJrqQg=": "icmp 3ffe:507:0:1:200:86ff:fe05:80da 0 3ffe:501:0:1001::2 0",
}


@pytest.fixture(scope="module")
def flow():
    return notice_of().incident.samples[0]


@pytest.mark.parametrize("expected", PUBLISHED)
def test_the_specifications_values_come_out(flow, expected):
    protocol, source, src_port, target, dst_port = PUBLISHED[expected].split()
    flow = replace(flow, protocol=protocol, port_use="echo")
    there = replace(flow, src_ip=source, src_port=int(src_port), dst_ip=target, dst_port=int(dst_port))
    back = replace(flow, src_ip=target, src_port=int(dst_port), dst_ip=source, dst_port=int(src_port))
    assert community_id(there) == community_id(replace(back, port_use="echo_reply")) == expected


@pytest.mark.parametrize(
    "unknown",
    [
        {"src_ip": None},
        {"src_port": None},
        {"protocol": None},
        {"protocol": "other"},
        {"protocol": "icmp", "port_use": "error"},
        {"dst_ip": "2001:db8::1"},
    ],
)
def test_part_of_a_tuple_gives_none_rather_than_a_wrong_one(flow, unknown):
    assert community_id(flow) and community_id(replace(flow, **unknown)) is None


@pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
def test_an_incidents_flows_have_the_ids_that_tshark_gives_their_packets(tmp_path):
    payloads = [
        *((IP, layer) for layer in (ICMP(type=8, id=1), ICMP(type=0, id=2), TCP(flags="SA"), UDP(dport=9))),
        *((IPv6, layer) for layer in (ICMPv6EchoRequest(), ICMPv6EchoReply(), TCP(), UDP(dport=9))),
    ]
    packets = []
    for number, (network, payload) in enumerate(payloads):
        prefix = "192.0.2." if network is IP else "2001:db8::"
        ends = network(src=f"{prefix}{10 + number}", dst=f"{prefix}{50 if number % 4 == 1 else number + 1}")
        packets.append(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / ends / payload)
    wrpcap(str(tmp_path / "eight.pcap"), packets)
    command = ["tshark", "-nr", "eight.pcap", "--enable-protocol=communityid", "-Tfields", "-ecommunityid"]
    expected = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split()

    records = [row for batch in read_flows([tmp_path / "eight.pcap"]) for row in batch.to_pylist()]
    # A reply alone is no incident, unless it is part of a flood.
    flagged = [row | {"label": "DoS", "confidence": 1.0, "sent_packets": 500} for row in records]
    found = {community_id(flow) for incident in made.incidents(flagged) for flow in incident.samples}
    assert len(expected) == 8 and found == set(expected)
