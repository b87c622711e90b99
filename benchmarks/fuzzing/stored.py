"""Fuzzes what Greywatch reads back from disk or is told by an operator: bundles, spools, rules and tokens."""

import json
import shutil
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from random import Random

import msgspec
import numpy as np
import pyarrow as pa

from fuzzing import Case, tables
from fuzzing.mutation import mutate, mutate_text, mutate_tree
from greywatch import Detector, bundle
from greywatch.errors import GreywatchError
from greywatch.incidents import Policy
from greywatch.tokens import TOKEN, read_tokens
from greywatch_sensor.feeds.follow import FollowFeed, Position
from greywatch_sensor.flowlogs.tail import Place
from greywatch_sensor.meter import MeterSettings
from greywatch_sensor.shipping.batches import Batch, Batcher, halve
from greywatch_sensor.shipping.gaps import Gaps
from greywatch_sensor.shipping.spool import Spool

RULES = (
    b"source=10.0.0.5,target=2001:db8::/32,port=22,class=R2L",
    b"192.0.2.0/24,port=8000-8099",
    b"10.0.0.0/8,fe80::1%eth0,::ffff:10.0.0.1",
)

type Reader = Callable[[Random], None]


def stored(folder: Path) -> Case:
    readers = [make(folder) for make in (_bundles, _spools, _positions, _rules, _tokens)]

    def case(random: Random) -> tuple[int, int]:
        try:
            random.choices(readers, (1, 4, 2, 4, 1))[0](random)
        except GreywatchError:
            return 1, 0
        return 1, 1

    return case


def _bundles(folder: Path) -> Reader:
    path = shutil.copytree(bundle.shipped()["kdd99"], folder / "bundle") / bundle.MANIFEST
    original, fields = path.read_bytes(), json.loads(path.read_bytes())
    del fields["sha256"]

    def read(random: Random) -> None:
        if random.random() < 0.2:
            path.write_bytes(mutate(original, random, len(original)))
        else:  # as another program might write it: wrong, but true to its checksum
            mutant = mutate_tree(fields, random)
            signed = mutant | {"sha256": bundle._checksum(mutant)} if isinstance(mutant, dict) else mutant
            path.write_text(json.dumps(signed))
        detector = Detector.load(path.parent, "cpu", threads=1)
        assert np.isfinite(
            detector.classify(detector.manifest.example, probabilities=True)["confidence"]
        ).all()

    return read


def _spools(folder: Path) -> Reader:
    table = pa.Table.from_pylist(tables.records_for(Detector.load("live", "cpu"))).drop_columns("sensor")
    (batch,) = Batcher("edge", "run", len(table)).add(table.to_batches())
    with closing(Spool(home := folder / "spool", 1 << 20)) as spool:
        spool.put(batch)
        spool.set_bookmark("run", 7)
        Gaps(home).mark()
        Gaps(home).begin(2e9)
        originals = {path: path.read_bytes() for path in sorted(home.rglob("*")) if path.is_file()}
    stream = pa.CompressedInputStream(pa.BufferReader(batch.body), "zstd").read()

    def read(random: Random) -> None:
        for path in home.glob("waiting/*"):
            path.unlink()
        for path, content in originals.items():
            if path.suffix == ".zst":
                path = home / "waiting" / f"{1:020d}_run-0_4.arrows.zst"
                if random.random() < 0.5:
                    content = pa.compress(mutate(stream, random, len(stream)), "zstd", asbytes=True)
            damage = mutate if path.suffix == ".zst" else lambda text, random, _: mutate_text(text, random)
            path.write_bytes(damage(content, random, len(content)) if random.random() < 0.4 else content)
        with closing(Spool(home, 1 << 20)) as spool:
            assert spool.bookmark("run") >= 0
            Gaps(home).begin(2e9)
            halve(spool.waiting.load(spool.waiting.entries[0]))

    return read


def _positions(folder: Path) -> Reader:
    (log := folder / "conn.log").touch()
    feed, file = FollowFeed(log, MeterSettings()), folder / "position"
    position = Position(str(log), Place(9, b"head", b"mark", 1), "Zeek", batches=[Batch("run-0", 1, b"body")])
    original = msgspec.msgpack.encode(position)

    def read(random: Random) -> None:
        file.write_bytes(mutate(original, random, len(original)))
        loaded = feed._load(file)
        assert loaded.writer in (None, "Zeek", "Suricata")

    return read


def _rules(folder: Path) -> Reader:
    def read(random: Random) -> None:
        text = mutate_text(random.choice(RULES), random).decode(errors="surrogateescape")  # as arguments come
        with suppress(GreywatchError):
            Policy(home_nets=[text])
            return
        Policy(allow=[text]).check_classes(("DoS", "R2L"))

    return read


def _tokens(folder: Path) -> Reader:
    def read(random: Random) -> None:
        (path := folder / "tokens").write_bytes(mutate_text(b"\xef\xbb\xbffirst-token\r\n\nsecond\n", random))
        assert all(map(TOKEN.fullmatch, read_tokens(path, "it")))

    return read
