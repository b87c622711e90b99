"""Writes a generated scene's connections as a Zeek log, an EVE log and a capture of NetFlow v9 exports."""

import struct
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from flow_exporter import write_exports

from greywatch.kdd99 import STATES
from greywatch_sensor.addresses import format_addresses
from greywatch_sensor.packets import FIN, ICMP, IPV4_MAPPED, MILLISECOND, RST, SECOND, SYN, TCP, UDP

RECORDS_A_DATAGRAM = 30
V9_FIELDS = {
    "src": (8, ">u4"),
    "dst": (12, ">u4"),
    "src_port": (7, ">u2"),
    "dst_port": (11, ">u2"),
    "protocol": (4, "u1"),
    "flags": (6, "u1"),
    "packets": (2, ">u4"),
    "bytes": (1, ">u4"),
    "first": (152, ">u8"),
    "last": (153, ">u8"),
}


def connections_of(scene):
    """Those over IPv4, in the order in which a flow source would write them, and when it would."""
    from greywatch_training.traffic.dataset import metered
    from greywatch_training.traffic.views import FlowLogMeter

    with tempfile.TemporaryDirectory() as folder:
        scene.write(capture := Path(folder) / "scene.pcap")
        list(metered(capture, meter := FlowLogMeter()))
    rows = np.concatenate(meter.finals)
    rows = rows[(rows["src_low"] >> 32 == IPV4_MAPPED >> 32) & np.isin(rows["protocol"], (TCP, UDP, ICMP))]
    return rows[np.argsort(written_at(rows), kind="stable")]


def written_at(rows):
    """After Zeek's timeouts: 5 s once closed or unanswered, 5 minutes for open TCP, 1 for the rest."""
    is_open = rows["established"] & ((rows["src"]["flags"] | rows["dst"]["flags"]) & (FIN | RST) == 0)
    return rows["last"] + SECOND * np.where(rows["protocol"] == TCP, np.where(is_open, 300, 5), 60)


def text(values):
    return (values if isinstance(values, pa.Array) else pa.array(np.array(values))).cast(pa.string())


def join(*parts):
    return pc.binary_join_element_wise(*parts, "")


def seconds(nanoseconds):
    return join(text(nanoseconds // SECOND), ".", pc.utf8_lpad(text(nanoseconds % SECOND // 1000), 6, "0"))


def ends(rows):
    return [format_addresses(rows[f"{end}_high"], rows[f"{end}_low"]) for end in ("src", "dst")]


def protocols(rows, names):
    return pa.array(names).take(np.searchsorted([ICMP, TCP, UDP], rows["protocol"]))


def zeek_columns(rows):
    src, dst, is_icmp = rows["src"], rows["dst"], rows["protocol"] == ICMP
    letters = {"S": src["flags"] & SYN, "h": dst["flags"] & SYN, "A": src["acked"], "D": src["bytes"]}
    letters |= {"a": dst["acked"], "d": dst["bytes"], "F": src["flags"] & FIN, "f": dst["flags"] & FIN}
    letters |= {"R": src["flags"] & RST, "r": dst["flags"] & RST}
    orig, resp = ends(rows)
    return {
        "ts": seconds(rows["first"]),
        "uid": join("C", pc.utf8_lpad(text(np.arange(len(rows))), 17, "x")),
        "id.orig_h": orig,
        "id.orig_p": text(np.where(is_icmp, rows["icmp_type"], rows["src_port"])),
        "id.resp_h": resp,
        "id.resp_p": text(np.where(is_icmp, rows["icmp_code"], rows["dst_port"])),
        "proto": protocols(rows, ["icmp", "tcp", "udp"]),
        "service": "-",
        "duration": seconds(rows["last"] - rows["first"]),
        "orig_bytes": text(src["bytes"]),
        "resp_bytes": text(dst["bytes"]),
        "conn_state": pa.array(STATES).take(np.array(rows["state"])),
        "local_orig": "T",
        "local_resp": "F",
        "missed_bytes": "0",
        "history": join(*(pc.if_else(seen > 0, letter, "") for letter, seen in letters.items())),
        "orig_pkts": text(src["packets"]),
        "orig_ip_bytes": text(src["ip_bytes"]),
        "resp_pkts": text(dst["packets"]),
        "resp_ip_bytes": text(dst["ip_bytes"]),
        "tunnel_parents": "-",
    }


def json_object(columns, quoted):
    members = [
        join(f'"{name}":', *(('"', value, '"') if name in quoted else (value,)))
        for name, value in columns.items()
    ]
    return join("{", pc.binary_join_element_wise(*members, ","), "}")


def write_lines(rows, path, lines_of, header=""):
    with path.open("wb") as file:
        file.write(header.encode())
        for start in range(0, len(rows), 100_000):
            file.write("\n".join([*lines_of(rows[start : start + 100_000]).to_pylist(), ""]).encode())


def write_zeek_tsv(rows, path):
    header = "#separator \\x09\n#path\tconn\n" + "\t".join(["#fields", *zeek_columns(rows[:1])]) + "\n"
    write_lines(
        rows, path, lambda rows: pc.binary_join_element_wise(*zeek_columns(rows).values(), "\t"), header
    )


def write_zeek_json(rows, path):
    def lines(rows):
        columns = zeek_columns(rows) | {"local_orig": "true", "local_resp": "false"}
        del columns["service"], columns["tunnel_parents"]
        return json_object(columns, ("uid", "id.orig_h", "id.resp_h", "proto", "conn_state", "history"))

    write_lines(rows, path, lines)


def write_eve(rows, path):
    def lines(rows):
        start, end = (
            join(text(np.datetime_as_string(rows[at].astype("M8[ns]"), "us")), "+0000")
            for at in ("first", "last")
        )
        flow, tcp = (
            {"start": start, "end": end, "state": "closed", "reason": "timeout", "alerted": "false"},
            {},
        )
        for side, way, short in ((rows["src"], "toserver", "ts"), (rows["dst"], "toclient", "tc")):
            flow |= {
                f"pkts_{way}": text(side["packets"]),
                f"bytes_{way}": text(side["ip_bytes"] + 14 * side["packets"]),
            }
            tcp[f"tcp_flags_{short}"] = pa.array([f"{flags:02x}" for flags in range(256)]).take(
                np.array(side["flags"])
            )
        event = {"timestamp": end, "flow_id": text(rows["flow_id"]), "event_type": "flow"}
        event |= dict(zip(("src_ip", "dest_ip"), ends(rows), strict=True))
        event |= {"src_port": text(rows["src_port"]), "dest_port": text(rows["dst_port"])}
        event |= {"proto": protocols(rows, ["ICMP", "TCP", "UDP"])}
        event |= {name: text(rows[name]) for name in ("icmp_type", "icmp_code")}
        event |= {
            "flow": json_object(flow, ("start", "end", "state", "reason")),
            "tcp": json_object(tcp, tcp),
        }
        return json_object(event, ("timestamp", "event_type", "src_ip", "dest_ip", "proto"))

    write_lines(rows, path, lines)


def v9_datagrams(rows):
    """A record for each direction that has packets."""
    records = np.zeros((len(rows), 2), [(name, kind) for name, (_, kind) in V9_FIELDS.items()])
    for half, (near, far), kind in zip(
        records.T, (("src", "dst"), ("dst", "src")), (rows["icmp_type"], 0), strict=True
    ):
        half["src"], half["dst"], half["protocol"] = rows[f"{near}_low"], rows[f"{far}_low"], rows["protocol"]
        half["src_port"] = rows[f"{near}_port"]
        half["dst_port"] = np.where(rows["protocol"] == ICMP, 256 * np.int64(kind), rows[f"{far}_port"])
        half["flags"], half["packets"], half["bytes"] = (
            rows[near][name] for name in ("flags", "packets", "ip_bytes")
        )
        half["first"], half["last"] = rows["first"] // MILLISECOND, rows["last"] // MILLISECOND
    records = records[records["packets"] > 0]
    fields = b"".join(
        struct.pack(">HH", element, np.dtype(kind).itemsize) for element, kind in V9_FIELDS.values()
    )
    template = struct.pack(">4H", 0, 8 + len(fields), 256, len(V9_FIELDS)) + fields
    for number, start in enumerate(range(0, len(records), RECORDS_A_DATAGRAM)):
        part = records[start : start + RECORDS_A_DATAGRAM]
        header = struct.pack(">HHIIII", 9, len(part), 0, int(part["last"][-1]) // 1000, number, 0)
        yield (
            header + template * (number % 20 == 0) + struct.pack(">HH", 256, 4 + part.nbytes) + part.tobytes()
        )


def write_netflow(rows, path):
    write_exports(v9_datagrams(rows), path)
