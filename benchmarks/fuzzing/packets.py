"""Fuzzes capture files, and the frames in them as far as the finished records."""

from pathlib import Path
from random import Random

from public_data import DATA
from scapy.layers import inet, inet6, l2, ppp, vxlan
from scapy.utils import PcapNgWriter, wrpcap

from fuzzing import Case
from fuzzing.metered import bounds_are_checked, check_frames
from fuzzing.mutation import mutate
from greywatch.errors import FormatError
from greywatch_sensor.captures import read_frames
from greywatch_sensor.decode.links import READABLE_LINKS
from greywatch_sensor.frames import Frames, pack_frames

STEPS = (0, 0, 10**3, 10**6, 10**6, 10**8, 10**9, 10**10, -(10**9), -(10**11))


def captures(folder: Path) -> Case:
    assert bounds_are_checked()
    originals = [path.read_bytes() for path in seed_files(folder)]
    check_frames(blocks_before_damage(folder / "own.pcap"))  # which compiles the meter

    def case(random: Random) -> tuple[int, int]:
        original, scratch = random.choice(originals), folder / "mutant"
        scratch.write_bytes(mutate(original, random, random.choice((200, len(original)))))
        blocks = blocks_before_damage(scratch)
        if random.random() < 0.05:  # the meter costs far more than the reader, and has a target of its own
            check_frames(blocks)
        return 1, bool(blocks)

    return case


def packets(folder: Path) -> Case:
    assert bounds_are_checked()
    files = [
        [
            (data[offset : offset + captured].tobytes(), link)
            for data, index in blocks_before_damage(path)
            for offset, captured, _, _, link in index[:80].tolist()
        ]
        for path in seed_files(folder)
    ]
    frames = [frame for file in files for frame in file]

    def case(random: Random) -> tuple[int, int]:
        # Frames of one file belong together, and so reach the tracker's later states.
        chosen = random.sample(frames, 20) + random.choice(files) + random.sample(files[0], 20)
        now, rows = 10**18, []
        for frame, link in random.choices(chosen, k=3000):
            now += random.choice(STEPS) if random.random() < 0.05 else 1000
            stamp = now if random.random() < 0.999 else random.choice((-(2**63), 0, 2**63 - 1))
            length = len(frame) if random.random() < 0.9 else random.choice((0, 2**16, 2**32 - 1))
            link = link if random.random() < 0.9 else random.choice(READABLE_LINKS)
            rows.append((mutate(frame, random, 160), length, stamp, link))
        counters = check_frames([pack_frames(rows[at : at + 700]) for at in range(0, len(rows), 700)])
        return len(rows), counters["metered"]

    return case


def own_packets() -> list:
    """One or more of every header that the decoder reads."""
    ether = l2.Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    ip, ip6 = inet.IP(src="192.0.2.1", dst="192.0.2.2"), inet6.IPv6(src="2001:db8::1", dst="2001:db8::2")
    tcp, udp = inet.TCP(sport=40000, dport=80, flags="S"), inet.UDP(sport=40000, dport=53) / bytes(40)
    back = inet.IP(src=ip.dst, dst=ip.src)
    inner = bytes(ether / ip / tcp)
    talk = b"\xff\xfa\x18\x00x\xff\xf0USER root\r\n530 no\r\nlogin: su\r\nGET /etc/passwd\r\n# "
    ssh = b"SSH-2.0-x\r\n" + bytes.fromhex("0000000c0a15") + bytes(46)
    carried = [
        *(
            (ip if a == 40000 else back) / inet.TCP(sport=a, dport=b, flags="PA", seq=skip) / ssh[skip:]
            for skip in (0, 11, 27)
            for a, b in ((40000, 22), (22, 40000))
        ),
        *(ip / inet.TCP(sport=40000, dport=80, flags=flags) for flags in ("A", "FA", "R")),
        *(back / inet.TCP(sport=80, dport=40000, flags=flags) for flags in ("SA", "A", "FA", "RA")),
        *(
            (ip if a == 40000 else back) / inet.TCP(sport=a, dport=b, flags="PA") / talk[skip:]
            for skip in (0, 37)
            for port in (21, 23, 25, 80, 110, 143, 513)
            for a, b in ((40000, port), (port, 40000))
        ),
        *(ip / tcp, ip6 / udp, ip / inet.ICMP(), ip / ip6 / tcp, ip6 / ip / udp),
        ip / inet.ICMP(type=3, code=3) / ip / udp,
        ip6 / inet6.ICMPv6DestUnreach() / ip6 / udp,
        ip6 / inet6.IPv6ExtHdrHopByHop() / inet6.IPv6ExtHdrRouting() / inet6.IPv6ExtHdrDestOpt() / tcp,
        *inet.fragment(ip / tcp / bytes(16), 8),
        *inet.fragment(ip / l2.GRE(proto=0x6558) / inner, 64),
        *inet6.fragment6(ip6 / inet6.IPv6ExtHdrFragment(id=1) / udp, 72),
        *(l2.Dot1AD() / l2.Dot1Q() / ip / udp, ppp.PPPoE() / ppp.PPP() / ip / tcp),
        ip / inet.UDP(sport=1, dport=4789) / vxlan.VXLAN(flags=8) / inner,
        ip / inet.UDP(sport=1, dport=6081) / (bytes.fromhex("010065580000010000000000") + inner),
        ip / inet.UDP(sport=1, dport=37008) / (bytes.fromhex("010000010a01000001") + inner),
        ip / inet.UDP(sport=1, dport=2152) / (bytes.fromhex("34ff0030000000010000008501000000") + inner[14:]),
        ip / l2.GRE(proto=0x88BE, seqnum_present=1) / (bytes(8) + inner),
        ip / l2.GRE(proto=0x22EB, key_present=1) / (bytes(12) + inner),
        ip / l2.GRE(proto=0x8847) / (bytes.fromhex("0000104000001140") + inner[14:]),
    ]
    return [ether / packet for packet in carried] + [
        l2.Dot3(bytes(12) + b"\0\x30") / l2.LLC() / l2.SNAP() / ip / tcp
    ]


def seed_files(folder: Path) -> list[Path]:
    packets = own_packets()
    for number, packet in enumerate(packets):
        packet.time = 1000 + number / 100
    wrpcap(str(folder / "own.pcap"), packets, linktype=1)
    wrpcap(str(folder / "own.pcap.gz"), packets, linktype=1, gz=True, endianness=">")
    with PcapNgWriter(str(folder / "own.pcapng")) as writer:
        writer.write(packets[:-1])
    public = [path for path in sorted(DATA.glob("captures/formats/*/*")) if path.stat().st_size < 30_000]
    return [*sorted(folder.iterdir()), *public]


def blocks_before_damage(path: Path) -> list[Frames]:
    blocks = []
    try:
        for frames in read_frames([path]):
            assert (frames.index["offset"] + frames.index["captured"] <= len(frames.data)).all()
            blocks.append(frames)
    except FormatError:
        pass
    return blocks
