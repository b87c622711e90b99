"""What is posted to /classify: the records that a sensor makes of a generated day, in each form."""

import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from io import BytesIO
from itertools import count, cycle
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from enduring.client import Reply, head
from greywatch import kdd99, live
from greywatch.records import ipc
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.reading import Reading
from greywatch_sensor.shipping.batches import Batcher
from greywatch_service.answers import Answer
from greywatch_training.traffic import scenarios

JSON, CSV, ARROW = "application/json", "text/csv", ipc.MEDIA_TYPE
CONNECTIONS, ATTACKS = 30_000, 12
MOST_BODIES = 50
SENSOR_RECORDS = 4096
RESENT = 20  # one batch in so many goes twice, as after a lost answer
MOVE_SECONDS = 30


class Post(NamedTuple):
    head: bytes
    body: bytes
    records: int
    counts: bool = True  # if it is answered with 200


def metered_records() -> pa.Table:
    scene = scenarios.office_day([0], connections=CONNECTIONS)
    scenarios.play_some(scene, scenarios.ATTACKS, ATTACKS, largest=2000)
    with tempfile.TemporaryDirectory() as folder:
        scene.write(capture := Path(folder, "day.pcap"))
        table = pa.Table.from_batches(list(Reading([capture], MeterSettings()).until_damage()))
    table = table.filter(table["final"])
    return table.take(np.random.default_rng(0).permutation(len(table))).combine_chunks()


def written(records: pa.Table, media_type: str) -> bytes:
    records = records.select(kdd99.SCHEMA.names)
    if media_type == JSON:
        return json.dumps(records.to_pylist() if len(records) > 1 else records.to_pylist()[0]).encode()
    if media_type == ARROW:
        return ipc.write_stream(records.to_batches()[0])
    pyarrow.csv.write_csv(records, sink := BytesIO())
    return sink.getvalue()


def plain(records: pa.Table, media_type: str, size: int) -> Iterator[Post]:
    """For the default model, with nothing that the store keeps."""
    bodies = [
        written(records[end - size : end], media_type)
        for end in range(size, len(records), size)[:MOST_BODIES]
    ]
    lines = f"Content-Type: {media_type}", f"Accept: {media_type}"
    return cycle([Post(head("/classify", len(body), *lines), body, size) for body in bodies])


def addressed(records: pa.Table, size: int) -> Iterator[Post]:
    """JSON for `live`, whose alerts go to the store. With no time, each happens as it arrives."""
    rows = records.select([*live.SCHEMA.names, "src_ip", "dst_ip", "dst_port"])[
        : size * MOST_BODIES
    ].to_pylist()
    bodies = [json.dumps(rows[start : start + size]).encode() for start in range(0, len(rows), size)]
    lines = [f"Content-Type: {JSON}"]
    return cycle([Post(head("/classify?model=live", len(body), *lines), body, size) for body in bodies])


def invalid(records: pa.Table) -> Iterator[Post]:
    body = written(records[:10], JSON)[:-1] + b', {"src_bytes": -1}]'
    return cycle([Post(head("/classify", len(body), f"Content-Type: {JSON}"), body, 11)])


def sensor(records: pa.Table, name: str) -> Iterator[Post]:
    """Flows that are all new and all happen now. Their sources keep moving, so incidents keep opening."""
    batcher, starts = (
        Batcher(name, name, SENSOR_RECORDS),
        range(0, len(records) - SENSOR_RECORDS, SENSOR_RECORDS),
    )
    for number, start in enumerate(cycle(starts)):
        part, now = records.slice(start, SENSOR_RECORDS), time.time()
        moved = rf"\1.{int(now / MOVE_SECONDS) % 256}."
        changes = {
            "flow_id": pa.array(np.arange(SENSOR_RECORDS) + number * SENSOR_RECORDS),
            "ts": pa.array(np.full(SENSOR_RECORDS, int(now * 1e6))),
            "src_ip": pc.replace_substring_regex(part["src_ip"].cast(pa.string()), r"^(\d+)\.\d+\.", moved),
        }
        for column, values in changes.items():
            part = part.set_column(part.column_names.index(column), column, values.cast(part[column].type))
        (batch,) = batcher.add(part.to_batches())
        yield (post := _keyed(batch.body, batch.key))
        if number % RESENT == 0:
            yield post._replace(counts=False)


def ready_made(records: pa.Table) -> Iterator[Post]:
    """A sensor's batches at no cost to the client: a few, under new keys and without flow ids."""
    batches = list(Batcher("edge", "run", SENSOR_RECORDS).add(records.drop_columns("flow_id").to_batches()))
    return (_keyed(batch.body, f"run-{number}") for number, batch in zip(count(), cycle(batches)))


def _keyed(body: bytes, key: str) -> Post:
    lines = f"Content-Type: {ARROW}", f"Accept: {ARROW}", "Content-Encoding: zstd", f"Idempotency-Key: {key}"
    return Post(head("/classify?model=live", len(body), *lines), body, SENSOR_RECORDS)


def labels_in(reply: Reply) -> tuple[str, Counter[str]]:
    """The model that answered, and how many records it gave each label."""
    if reply.headers[b"content-type"] == ARROW.encode():
        table = pa.ipc.open_stream(reply.body).read_all()
        counts = {row["values"]: row["counts"] for row in pc.value_counts(table["label"]).to_pylist()}
        return table.schema.metadata[b"model"].decode(), Counter(counts)
    answer = msgspec.json.decode(reply.body, type=Answer)
    return answer.model, Counter(result.label for result in answer.results)
