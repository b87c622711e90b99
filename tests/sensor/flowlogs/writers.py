"""Lines as Zeek and Suricata write them."""

import json

from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import Reading

EPOCH = 1_700_000_000  # 2023-11-14T22:13:20Z
SMALL = MeterSettings(max_connections=4096, max_datagrams=64)
CONN = {
    "ts": EPOCH + 0.25,
    "uid": "CAbCd1",
    "id.orig_h": "10.0.0.1",
    "id.orig_p": 40000,
    "id.resp_h": "10.0.0.2",
    "id.resp_p": 80,
    "proto": "tcp",
    "service": None,
    "duration": 1.5,
    "orig_bytes": 300,
    "resp_bytes": 5000,
    "conn_state": "SF",
    "history": "ShADadFf",
    "orig_pkts": 6,
    "orig_ip_bytes": 620,
    "resp_pkts": 7,
    "resp_ip_bytes": 5372,
}
UNANSWERED = {"duration": None, "orig_bytes": None, "resp_bytes": None, "conn_state": "S0", "history": "S"}
UNANSWERED |= {"orig_pkts": 1, "orig_ip_bytes": 44, "resp_pkts": 0, "resp_ip_bytes": 0}


def conn(seconds=0.25, port=40000, **changes):
    return (
        CONN
        | {"ts": EPOCH + seconds, "id.orig_p": port}
        | {k.replace("id_", "id."): v for k, v in changes.items()}
    )


def probes(ports, start=0.0, gap=0.01):
    return [conn(start + gap * number, id_resp_p=port, **UNANSWERED) for number, port in enumerate(ports)]


def header(fields=CONN):
    return "#separator \\x09\n#unset_field\t-\n#path\tconn\n" + "\t".join(["#fields", *fields]) + "\n"


def rows(conns, fields=CONN):
    return "".join(
        "\t".join("-" if row[name] is None else str(row[name]) for name in fields) + "\n" for row in conns
    )


def tsv(conns, fields=CONN):
    return header(fields) + rows(conns, fields)


def jsonl(objects):
    return "".join(json.dumps({k: v for k, v in row.items() if v is not None}) + "\n" for row in objects)


def event(**changes):
    flow = {"pkts_toserver": 6, "pkts_toclient": 7, "bytes_toserver": 704, "bytes_toclient": 5470}
    flow |= {"start": "2023-11-14T17:13:20.250000-0500", "end": "2023-11-14T17:13:21.750000-0500"}
    ends = {"src_ip": "10.0.0.1", "src_port": 40000, "dest_ip": "10.0.0.2", "dest_port": 80, "proto": "TCP"}
    whole = {"event_type": "flow", **ends, "tcp": {"tcp_flags_ts": "1b", "tcp_flags_tc": "1b"}}
    return whole | changes | {"flow": flow | changes.get("flow", {})}


class Files:
    """Saves some contents and reads them."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, *contents):
        paths = [self.folder / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return paths

    def read(self, *contents, settings=SMALL):
        reading = Reading(self.save(*contents), settings, finals_only=True)
        records = [row for batch in reading for row in batch.to_pylist()]
        self.counters, self.summary = reading.counters(), reading.summary()
        return records


def pick(records, *names):
    return [
        tuple(record[name] for name in names) if len(names) > 1 else record[names[0]] for record in records
    ]
