"""Generated scenes become labelled `live` records: written to a capture, read by the sensor, matched to the
truth.
"""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from greywatch import live
from greywatch.jit import Array
from greywatch_sensor.addresses import format_addresses
from greywatch_sensor.captures import read_frames
from greywatch_sensor.meter import Meter
from greywatch_sensor.packets import IPV4_MAPPED, TCP, UDP
from greywatch_training.progress import progress_bar
from greywatch_training.tables import LabelledTable, labelled
from greywatch_training.traffic.episode import Episode
from greywatch_training.traffic.scenarios import random_scene
from greywatch_training.traffic.scene import Scene
from greywatch_training.traffic.views import SETTINGS, FlowLogMeter, View
from greywatch_training.traffic.wire import IPV6_PREFIX

ROWS_AN_EPISODE = 32
VIEWS = (*[View.packets] * 8, View.zeek, View.netflow)


def addresses(hosts: Array, ipv6: bool) -> pa.Array:
    """Hosts as the sensor spells them."""
    hosts = hosts.astype(np.int64)
    return format_addresses(np.full(len(hosts), IPV6_PREFIX * ipv6), hosts if ipv6 else hosts | IPV4_MAPPED)


class Truth(NamedTuple):
    """An attacker or victim is None where there are many, and in ordinary traffic."""

    family: str
    label: str
    attacker: str | None
    victim: str | None


def truth_of(episode: Episode) -> Truth:
    hosts = (episode.attacker, episode.victim) if episode.label != "normal" else (None, None)
    attacker, victim = (host and addresses(np.array([host]), episode.ipv6)[0].as_py() for host in hosts)
    return Truth(episode.family, episode.label, attacker or None, victim or None)


def metered(capture: Path, meter: Meter) -> Iterator[pa.RecordBatch]:
    for frames in read_frames(capture):
        yield from meter.feed(frames)
    yield from meter.flush()


def label_records(scene: Scene, records: pa.Table) -> tuple[Array, Array]:
    """For each record: its episode or -1, and whether it is that episode's attack.

    What a victim sends back belongs to the episode, and is no attack.
    """
    opened = [np.concatenate(episode.opened) for episode in scene.episodes]
    rows, sizes = np.concatenate(opened), list(map(len, opened))
    ipv6 = np.repeat([episode.ipv6 for episode in scene.episodes], sizes)
    ends = [
        pc.if_else(ipv6, addresses(rows[end], True), addresses(rows[end], False)) for end in ("src", "dst")
    ]
    seen = [records[name].combine_chunks() for name in ("src_ip", "dst_ip")]
    numbers = pa.concat_arrays([*ends, *seen]).dictionary_encode().indices.to_numpy()
    src, dst, seen_src, seen_dst = np.split(numbers, np.cumsum([len(rows), len(rows), len(records)]))

    has_ports = np.isin(rows["protocol"], (TCP, UDP))
    truth = _keys(src, rows["src_port"] * has_ports, dst, rows["dst_port"] * has_ports)
    order = np.argsort(truth, kind="stable")
    truth = truth[order]
    src_port, dst_port = records["src_port"].to_numpy(), records["dst_port"].to_numpy()
    keys = _keys(seen_src, src_port, seen_dst, dst_port), _keys(seen_dst, dst_port, seen_src, src_port)
    reverse = records["reversed"].to_numpy() > 0
    episodes = np.repeat(np.arange(len(sizes)), sizes)[order]

    def episode_of(wanted: Array) -> Array:
        places = np.searchsorted(truth, wanted).clip(max=len(truth) - 1)
        return np.where(truth[places] == wanted, episodes[places], -1)

    as_sent, as_reply = episode_of(np.where(reverse, *keys[::-1])), episode_of(np.where(reverse, *keys))
    sent = (as_sent >= 0) & pc.not_equal(records["port_use"].cast(pa.string()), "error").to_numpy()
    episode = np.where(sent, as_sent, as_reply)

    attacks = np.array([e.label != "normal" and e.sides[0] for e in scene.episodes] + [False])
    return episode, sent & attacks[episode]


def _keys(*parts: Array) -> Array:
    keys = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        keys = keys * np.uint64(0x9E3779B97F4A7C15) + part.astype(np.uint64)
    return keys


def _shows(scene: Scene, records: pa.Table, episodes: Array) -> Array:
    fields = {name for episode in scene.episodes for sign in episode.signs for name in sign}
    values = {name: numbers_of(records[name]) for name in fields}
    shows = np.zeros(len(records), bool)
    for number, episode in enumerate(scene.episodes):
        for sign in episode.signs:
            rows = np.flatnonzero(episodes == number)
            shows[rows] |= np.all([values[name][rows] >= least for name, least in sign.items()], axis=0)
    return shows


def numbers_of(column: pa.Array | pa.ChunkedArray) -> Array:
    """A category as its place among its field's values, and null as NaN."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.asarray(getattr(array, "indices", array).to_numpy(zero_copy_only=False))


def _sample(groups: Array, records: pa.Table, rng: np.random.Generator) -> Array:
    """A few rows of each group, favouring its first ones and its odd ones.

    A flood then counts as a ping does.
    """
    kinds = groups * 64
    for name, scale in (("outcome", 8), ("opening", 1)):
        kinds += numbers_of(records[name]) * scale
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    rank = np.empty(len(groups))
    rank[order] = np.arange(len(groups)) - (sizes.cumsum() - sizes).repeat(sizes)
    weights = np.bincount(kinds)[kinds] ** -0.5 * (rank + 10) ** -0.5
    chances = ROWS_AN_EPISODE * weights / np.bincount(groups, weights)[groups]
    return np.flatnonzero(rng.random(len(groups)) < chances)


def examples_of(scene: Scene, view: View = View.packets) -> pa.Table | None:
    """A sample of the scene's records, with `label` and `family`."""
    with tempfile.TemporaryDirectory(prefix="greywatch-") as folder:
        if not scene.write(capture := Path(folder) / "scene.pcap"):
            return None
        meter = Meter(SETTINGS) if view is View.packets else FlowLogMeter()
        batches = list(metered(capture, meter))
    if isinstance(meter, FlowLogMeter) and meter.finals:
        batches = [meter.records(view, scene.rng)]
    if not batches:
        return None
    records = pa.Table.from_batches(batches)
    episode, is_attack = label_records(scene, records)
    usable = np.flatnonzero(_shows(scene, records, episode) | ~is_attack)
    groups = (2 * (episode + 1) + is_attack)[usable]
    rows = usable[_sample(groups, records.select(["outcome", "opening"]).take(usable), scene.rng)]
    labels = np.where(is_attack[rows], np.array([e.label for e in scene.episodes])[episode[rows]], "normal")
    families = np.array([e.family for e in scene.episodes] + ["unmatched"])[episode[rows]]
    sample = records.select(live.SCHEMA.names).take(rows)
    return sample.append_column("family", pa.array(families, pa.string())).append_column(
        "label", pa.array(labels, pa.string())
    )


def generate(scenes: range, seed: int) -> pa.Table:
    """Labelled records from these scenes of a seed's endless series. The label is the last column."""

    def examples(number: int) -> pa.Table | None:
        return examples_of(random_scene((seed, number)), VIEWS[number % len(VIEWS)])

    tables = []
    with (
        progress_bar("Generating traffic", len(scenes)) as report,
        ThreadPoolExecutor(min(os.process_cpu_count() or 1, 4)) as threads,
    ):
        for done, table in enumerate(threads.map(examples, scenes), 1):
            if table is not None:
                tables.append(table)
            report(done, "scenes")
    return pa.concat_tables(tables).combine_chunks()


def labelled_scenes(scenes: range, seed: int) -> LabelledTable:
    table = generate(scenes, seed)
    digest = hashlib.sha256()
    for name in live.SCHEMA.names:
        digest.update(numbers_of(table[name]).data)
    name = f"generated scenes {scenes.start} to {scenes.stop - 1} of seed {seed}"
    return labelled(table, [{"file": name, "rows": len(table), "sha256": digest.hexdigest()}])
