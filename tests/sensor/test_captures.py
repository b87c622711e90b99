import bz2
import gzip
import lzma
import os
import struct
import threading

import pytest

from greywatch.errors import FormatError, GreywatchError
from greywatch_sensor.captures import files, is_capture, read_frames
from greywatch_sensor.reading import read_flows

SECONDS = 1_700_000_000
# (bytes, length on the wire, nanoseconds, link type); eighths of a second are exact at every resolution here
FRAMES = [
    (bytes([number]) * (30 + number), 100, SECONDS * 10**9 + number * 125_000_000, 101) for number in range(9)
]


def pcap(frames=FRAMES, order="<", magic=0xA1B2C3D4, tick=1000, link=101, extra=b""):
    records = (
        struct.pack(order + "4I", time // 10**9, time % 10**9 // tick, len(data), length) + extra + data
        for data, length, time, _ in frames
    )
    return struct.pack(order + "IHH4I", magic, 2, 4, 0, 0, 65535, link) + b"".join(records)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    return struct.pack(order + "II", kind, len(body) + 12) + body + struct.pack(order + "I", len(body) + 12)


def section(order="<"):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)


def interface(link=101, resolution=6, offset=0, order="<"):
    options = struct.pack(order + "HH5s3xHHB3xHHq", 2, 5, b"eth10", 9, 1, resolution, 14, 8, offset)
    return block(1, struct.pack(order + "HHI", link, 0, 0) + options + bytes(4), order)


def packet(frame, number=0, ticks=10**6, offset=0, order="<"):
    data, length, time, _ = frame
    stamp = divmod((time - offset * 10**9) * ticks // 10**9, 2**32)
    return block(6, struct.pack(order + "5I", number, *stamp, len(data), length) + data, order)


def pcapng(frames=FRAMES, order="<", resolution=6, ticks=10**6, offset=0):
    packets = b"".join(packet(frame, 0, ticks, offset, order) for frame in frames)
    return section(order) + interface(101, resolution, offset, order) + block(0xBAD, b"skip", order) + packets


def frames_in(*paths):
    return [
        (data[offset : offset + captured].tobytes(), length, time, link)
        for data, index in read_frames(paths)
        for offset, captured, length, time, link in index.tolist()
    ]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="capture"):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


CONTAINERS = {
    "pcap": pcap(),
    "pcap big-endian": pcap(order=">"),
    "pcap nanoseconds": pcap(magic=0xA1B23C4D, tick=1),
    "pcap with checksum bits": pcap(link=0x2400_0065),
    "pcap modified": pcap(magic=0xA1B2CD34, extra=bytes(8)),
    "pcapng": pcapng(),
    "pcapng big-endian nanoseconds": pcapng(order=">", resolution=9, ticks=10**9),
    "pcapng binary resolution": pcapng(resolution=0x80 | 20, ticks=2**20),
    "pcapng picoseconds from an offset": pcapng(resolution=12, ticks=10**12, offset=SECONDS),
    "pcapng sections": pcapng(FRAMES[:4]) + pcapng(FRAMES[4:], ">", 3, 1000),
    "gzip members": gzip.compress(pcap()[:99]) + gzip.compress(pcap()[99:]),
    "bzip2": bz2.compress(pcapng()),
    "xz": lzma.compress(pcap()),
}


@pytest.mark.parametrize("block_bytes", [13, 100, files.BLOCK_BYTES])
@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_frames_written_to_it(saved, monkeypatch, caplog, name, block_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    assert frames_in(saved(CONTAINERS[name])) == FRAMES
    assert "cut off" not in caplog.text


def test_each_interface_has_its_own_link_type_and_resolution(saved):
    content = pcapng(FRAMES[:1]) + interface(1, 9) + packet(FRAMES[1], 1, 10**9) + packet(FRAMES[2])
    assert frames_in(saved(content)) == [FRAMES[0], (*FRAMES[1][:3], 1), FRAMES[2]]


def test_a_simple_packet_takes_the_time_of_the_one_before(saved):
    content = pcapng(FRAMES[:1]) + block(3, struct.pack("<I", 5) + b"hello")
    assert frames_in(saved(content))[1] == (b"hello", 5, FRAMES[0][2], 101)


def test_a_rotated_series_is_one_stream_in_order_of_time(wire, saved):
    frames = [(bytes(packet), 40, wire.nanoseconds(time), 101) for time, packet in wire.session()]
    paths = [saved(pcap(frames[4:]), "a10"), saved(pcap([]), "a11"), saved(pcapng(frames[:4]), "a9")]
    assert wire.rows(read_flows(paths)) == wire.flows(wire.session())


def test_a_pipe_gives_its_frames_without_waiting_for_more(monkeypatch):
    reader, writer = os.pipe()
    os.write(writer, pcap())
    closer = threading.Timer(30, os.close, [writer])
    closer.start()
    with os.fdopen(reader) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        assert len(next(read_frames(["-"])).index) == len(FRAMES)
    assert closer.is_alive()
    closer.cancel()
    os.close(writer)


@pytest.mark.parametrize(
    "content", [pcap()[:-5], pcapng()[:-5], gzip.compress(pcap(), 0)[:-13]], ids=range(3)
)
def test_a_file_cut_off_gives_what_it_holds_and_says_so(saved, caplog, content):
    assert frames_in(saved(content)) == FRAMES[:-1]
    assert "is cut off: read the 8 whole packets" in caplog.text


BAD_FILES = {
    "is empty": b"",
    "is not a pcap or pcapng capture": b"duration,protocol_type\n0,tcp\n",
    "LZ4": b"\x04\x22\x4d\x18" + bytes(40),
    "cut off inside its file header": pcap()[:20],
    "cannot be decompressed": b"\x1f\x8b" + bytes(40),
    r"link type 127 \(802.11 radiotap\)": pcap(link=127),
    "link type 999": section() + interface(999) + packet(FRAMES[0]),
    "after 9 packets: a packet claims more than 16 MiB": pcap() + b"\xff" * 16,
    "after 9 packets: a block's length is impossible": pcapng() + bytes(12),
    "after 9 packets: CRC": gzip.compress(pcap())[:-8] + bytes(8),
    "names an interface that was not described": pcapng() + packet(FRAMES[0], 1),
    "time resolution": section() + interface(resolution=100),
    "more than 4096 interfaces": section() + interface() * 4097,
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_an_error_that_names_it_and_the_cause(saved, cause):
    with pytest.raises(FormatError, match=f"bad.bin.*{cause}"):
        frames_in(saved(BAD_FILES[cause], "bad.bin"))


def test_connections_before_the_damage_come_before_the_error(wire, saved):
    frames = [(bytes(packet), 40, wire.nanoseconds(time), 101) for time, packet in wire.session()]
    batches = read_flows([saved(pcap(frames) + b"\xff" * 16)])
    assert wire.rows([next(batches)]) == wire.flows(wire.session())
    with pytest.raises(FormatError, match=f"damaged at byte {len(pcap(frames))}"):
        next(batches)


def test_one_unreadable_interface_among_others_is_a_warning(saved, caplog):
    assert len(frames_in(saved(pcapng() + interface(189) + packet(FRAMES[0], 1)))) == 10
    assert "link type 189 (Linux USB)" in caplog.text


def test_a_missing_file_or_a_folder_is_refused_before_any_frame(saved, tmp_path):
    for path, cause in ((tmp_path / "gone", "No such file"), (tmp_path, "is a folder")):
        with pytest.raises(GreywatchError, match=cause):
            next(read_frames([saved(pcap()), path]))


def test_a_capture_with_no_packets_gives_the_columns(saved):
    (batch,) = read_flows([saved(pcap([]))])
    assert (batch.num_rows, batch.num_columns) == (0, 10 + 41 + 45)


def test_captures_are_told_from_text_by_their_first_bytes():
    assert [is_capture(head) for head in (pcap()[:4], pcapng()[:64], b"", b"\n\r\r\nduration,flag")] == [
        True,
        True,
        False,
        False,
    ]
