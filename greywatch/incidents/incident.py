"""An incident as `detect` and the service both give it."""

import hashlib
import math
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from greywatch.incidents.addresses import ANY, spell
from greywatch.incidents.alerts import Trait
from greywatch.incidents.cells import MINUTE
from greywatch.incidents.classes import DIRECTIONS, rule_of
from greywatch.incidents.evidence import PICTURES, Evidence, Sample
from greywatch.incidents.groups import Group
from greywatch.incidents.sentences import TECHNIQUES, Scene, tell
from greywatch.records.context import EPOCH

if TYPE_CHECKING:
    from greywatch.detector import Detector

FEATURES = 5

Image = list[list[list[int]]]  # [row][column][red, green, blue]


class Technique(msgspec.Struct, frozen=True):
    """A MITRE ATT&CK Enterprise technique."""

    id: str
    name: str


class Feature(msgspec.Struct, frozen=True):
    """A field, and its mean attribution over the sample flows."""

    name: str
    weight: float


class Flow(msgspec.Struct, frozen=True):
    """One of an incident's flows, with its ends as its record had them."""

    ts: datetime
    src_ip: str | None
    src_port: int | None
    dst_ip: str | None
    dst_port: int | None
    protocol: str | None
    port_use: str | None
    outcome: str | None
    confidence: float


class Incident(msgspec.Struct, frozen=True):
    """`source` is the attacker and `target` the victim. Each is null where there are many."""

    id: str
    label: str
    source: str | None
    target: str | None
    first_seen: datetime
    last_seen: datetime
    flows: int
    confidence: float
    direction: str
    severity: str
    summary: str
    technique: Technique | None
    sources: int
    targets: int
    features: list[Feature]
    samples: list[Flow]
    model: str
    sensor: str | None


class Illustrated(Incident, frozen=True):
    """`images` has each of `samples` as the network saw it, or null."""

    images: list[Image | None]


class Scope(NamedTuple):
    """Evidence is never pooled across these: two sites may use the same private addresses."""

    model: str
    sensor: str


def id_of(scope: Scope, group: Group, evidence: Evidence) -> str:
    content = msgspec.msgpack.encode((scope, group.key, evidence.first // MINUTE))
    return hashlib.sha256(content).hexdigest()[:16]


def describe(
    name: str, scope: Scope, group: Group, evidence: Evidence, detector: Detector | None
) -> Incident:
    scene = Scene(group.label, evidence)
    direction = 2 * scene.mostly(Trait.FROM_HOME) + scene.mostly(Trait.TO_HOME)
    summary, technique = tell(scene)
    shown = _shown(evidence)
    return Incident(
        id=name,
        label=group.label,
        source=spell(scene.source or ANY),
        target=spell(scene.target or ANY),
        first_seen=_time(evidence.first),
        last_seen=_time(evidence.last),
        flows=scene.flows.number,
        confidence=round(sum(sample.confidence for sample in evidence.samples) / len(evidence.samples), 3),
        direction=DIRECTIONS[direction],
        severity=rule_of(group.label).severities[direction],
        summary=summary,
        technique=Technique(technique, TECHNIQUES[technique]) if technique else None,
        sources=evidence.distinct("sources").number,
        targets=evidence.distinct("targets").number,
        features=_features(shown, detector) if detector else [],
        samples=[_flow(sample) for sample in shown],
        model=scope.model,
        sensor=scope.sensor or None,
    )


def pictures_of(evidence: Evidence) -> list[bytes]:
    """One for each of the incident's `samples`."""
    return [sample.picture for sample in _shown(evidence)]


def images_of(pictures: list[bytes]) -> list[Image | None]:
    return [
        np.frombuffer(picture, np.uint8).reshape(math.isqrt(len(picture) // 3), -1, 3).tolist()
        if picture
        else None
        for picture in pictures
    ]


def _shown(evidence: Evidence) -> list[Sample]:
    return sorted(evidence.samples[:PICTURES], key=lambda sample: sample.first)


def microseconds_of(time: datetime) -> int:
    return (time - EPOCH) // timedelta(microseconds=1)


def _time(microseconds: int) -> datetime:
    return EPOCH + timedelta(microseconds=microseconds)


def _flow(sample: Sample) -> Flow:
    src_ip, dst_ip = (sample.source, sample.target)[:: -1 if sample.traits & Trait.REVERSED.value else 1]
    return Flow(
        ts=_time(sample.first),
        src_ip=spell(src_ip),
        src_port=sample.src_port if sample.src_port >= 0 else None,
        dst_ip=spell(dst_ip),
        dst_port=sample.dst_port if sample.dst_port >= 0 else None,
        protocol=sample.protocol,
        port_use=sample.port_use,
        outcome=sample.outcome,
        confidence=sample.confidence,
    )


def _features(samples: list[Sample], detector: Detector) -> list[Feature]:
    """A bundle may have been replaced in mid-incident, and can explain only the images that it drew."""
    mark, side = detector.fingerprint, detector.manifest.encoder.side
    pictures = b"".join(sample.picture for sample in samples if sample.drawn_by == mark)
    if not pictures:
        return []
    images = np.frombuffer(pictures, np.uint8).reshape(-1, side, side, 3)
    weights = detector.explainer.attributions(images).mean(axis=0).round(2).tolist()
    ranked = sorted(
        map(Feature, detector.manifest.mask, weights, strict=True), key=lambda feature: -feature.weight
    )
    return [feature for feature in ranked[:FEATURES] if feature.weight > 0]
