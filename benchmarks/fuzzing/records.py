"""Fuzzes the readers of records: as `classify` and `train` read a file, and as the service reads a body."""

import io
import json
from contextlib import suppress
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
from fastapi.testclient import TestClient

from fuzzing import Case, tables
from fuzzing.mutation import mutate, mutate_text, mutate_tree
from greywatch import Detector
from greywatch.errors import GreywatchError
from greywatch.records import ipc, patterns
from greywatch.records.notes import ADDRESSES
from greywatch.records.reader import RecordReader, form_of, read_table
from greywatch.records.rules import Records
from greywatch.records.streams import HEAD_BYTES, open_file
from greywatch.schema import CONTEXT
from greywatch_service.app import create_app
from greywatch_service.settings import Settings


class Readers:
    def __init__(self, folder: Path) -> None:
        self.detectors = [Detector.load(name, "cpu", threads=1) for name in ("kdd99", "live")]
        app = create_app(Settings(data_dir=folder), self.detectors)
        self._client = TestClient(app, "http://127.0.0.1", client=("127.0.0.1", 50000)).__enter__()
        self._scratch = folder / "mutant"

    def check(self, content: bytes, detector: Detector, random: Random, posted: float) -> bool:
        """Whether it was read as far as its records. `posted` is the chance that the service gets it too."""
        self._scratch.write_bytes(content)
        labels, refused_a_record = None, False
        try:
            labels = self._labels(detector, whole=random.random() < 0.2)
        except GreywatchError as error:
            # A file's converter reports its own errors in this way, and its library's panics.
            assert "cannot be converted" not in str(error) or "Panic" in str(error), error
            refused_a_record = "record " in str(error)
        if random.random() < 0.1:
            with suppress(GreywatchError), open_file(self._scratch) as (head, stream):
                list(read_table(stream, form_of(head)))
        if random.random() < posted:
            answer = self._client.post("/classify", params={"model": detector.name}, content=content)
            assert answer.status_code in (200, 400, 413, 422), answer.text
            if answer.is_success and labels is not None:
                assert [result["label"] for result in answer.json()["results"]] == labels
        return labels is not None or refused_a_record

    def _labels(self, detector: Detector, whole: bool) -> list[str]:
        labels, reader = [], detector.reader
        with open_file(self._scratch) as (head, stream):
            batches = (reader.read_whole if whole else reader.read)(stream, form_of(head))
            for batch in batches:
                verdicts = detector.judge(batch[0] if whole else batch)
                assert np.isfinite(verdicts.confidence).all()
                labels += [detector.classes[label] for label in verdicts.labels]
        return labels


def text(folder: Path) -> Case:
    patterns.FEW_BYTES = 0  # so that the scanner takes short texts with addresses too
    readers, seeds = Readers(folder), []
    for detector in readers.detectors:
        names, records = detector.manifest.schema.names, tables.records_for(detector)
        plain = [{name: record[name] for name in (*names, "label")} for record in records]
        # The scanner gives up at JSON's `true`.
        addressed = [record | {"final": None} for record in records]
        both = [RecordReader(detector.reader.rules, compiled) for compiled in (False, True)]
        seeds += [
            (detector, both, some, tables.as_texts(some, names)) for some in (records, addressed, plain)
        ]

    def case(random: Random) -> tuple[int, int]:
        detector, both, records, texts = random.choice(seeds)
        if random.random() < 0.1:
            content = json.dumps(mutate_tree(records, random)).encode()
        else:
            content = mutate_text(random.choice(texts), random)
        _compare(content, *both)
        return 1, readers.check(content, detector, random, posted=0.2)

    return case


def _compare(content: bytes, general: RecordReader, compiled: RecordReader) -> None:
    """The scanner may change nothing but the speed: neither a value nor an error."""
    form = form_of(content[:HEAD_BYTES])

    def outcome(reader: RecordReader) -> list[tuple] | str:
        try:
            return [row for batch in reader.read(io.BytesIO(content), form) for row in _rows(batch)]
        except GreywatchError as error:
            return str(error)

    expected = outcome(general)
    assert outcome(compiled) == expected
    if short := compiled.plain(content, form):
        assert _rows(short) == expected


def _rows(batch: Records) -> list[tuple]:
    """With one zero and one NaN. A context is without its gaps, and its notes go with an address."""
    values = np.where(np.isnan(batch.values), np.nan, batch.values + 0.0)
    rows = []
    contexts = [{}] * len(values) if batch.context is None else batch.context.to_pylist()
    for numbers, context in zip(values, contexts, strict=True):
        names = (
            context if any(map(context.get, ADDRESSES)) else context.keys() & {one.name for one in CONTEXT}
        )
        known = {name: context[name] for name in names if context[name] == context[name] is not None}
        rows.append((numbers.tobytes(), known))
    return rows


def binary(folder: Path) -> Case:
    readers, seeds = Readers(folder), []
    for detector in readers.detectors:
        records = tables.records_for(detector)
        table = pa.Table.from_pylist(records, metadata={ipc.SENSOR_ADDRESSES: "192.0.2.9 2001:db8::9"})
        seeds.append((detector, table, tables.workbook_members(records), tables.as_texts(records, ())))

    def case(random: Random) -> tuple[int, int]:
        detector, table, members, texts = random.choice(seeds)
        for _ in range(random.choice((0, 0, 1, 2))):
            table = tables.retyped(table, random)
        # Workbooks, and posted Parquet or Arrow files, are rare here: each takes a child process.
        posted = 0.01
        match random.choices(("stream", "file", "parquet", "workbook", "packed"), (40, 15, 20, 3, 20))[0]:
            case "stream":
                content, posted = tables.as_arrow(table, random), 0.5
            case "file":
                content = tables.as_arrow(table, random, is_file=True)
            case "parquet":
                try:
                    content = tables.as_parquet(table, random)
                except pa.ArrowException:  # a type that Parquet lacks
                    content = tables.as_arrow(table, random)
            case "workbook":
                name = random.choice((*members, *["xl/worksheets/sheet1.xml"] * len(members)))
                content = tables.zipped(members | {name: mutate_text(members[name], random)})
            case _:
                content, posted = random.choice(texts), 0.3
                for pack in random.choices(tables.PACKERS, k=random.choice((1, 1, 1, 2))):
                    content = pack(content)
        if random.random() < 0.7:
            content = mutate(content, random, len(content))
        return 1, readers.check(content, detector, random, posted)

    return case
