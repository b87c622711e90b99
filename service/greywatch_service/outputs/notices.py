"""What is told. A notice is stored in this form, and a plain webhook gets it as it is."""

import uuid
from collections import Counter
from datetime import UTC, datetime
from typing import Literal

import msgspec

from greywatch.incidents.classes import PROBE, SEVERITIES
from greywatch.incidents.incident import Flow, Incident, Technique
from greywatch.incidents.sentences import TECHNIQUES

EXAMPLES = 5
LONGEST_TEXT = 400  # characters

Kind = Literal["incident", "escalation", "digest", "test"]


class Example(msgspec.Struct, frozen=True):
    id: str
    flows: int
    summary: str


class Digest(msgspec.Struct):
    """Incidents of one severity that got no notice of their own."""

    since: datetime
    classes: dict[str, int] = {}
    examples: list[Example] = []  # those that had the most flows when they were added

    def add(self, incident: Incident) -> None:
        self.classes[incident.label] = self.classes.get(incident.label, 0) + 1
        self.examples.append(Example(incident.id, incident.flows, incident.summary))
        self.examples = sorted(self.examples, key=lambda example: -example.flows)[:EXAMPLES]


class Notice(msgspec.Struct, frozen=True):
    id: str  # the same in every attempt to deliver it
    kind: Kind
    time: datetime
    severity: str
    summary: str
    url: str | None
    incident: Incident | None = None
    digest: Digest | None = None

    @property
    def rank(self) -> int:
        return SEVERITIES.index(self.severity) + 1


def of_incident(incident: Incident, kind: Kind, now: float, console: str | None) -> Notice:
    url = console and f"{console}/#/incidents/{incident.id}"
    return Notice(uuid.uuid4().hex, kind, moment(now), incident.severity, incident.summary, url, incident)


def of_digest(digest: Digest, severity: str, now: float, console: str | None) -> Notice:
    classes = Counter(digest.classes)
    more = "" if severity == SEVERITIES[0] else " more"
    noun = f"{severity}-severity incident{'s' * (classes.total() != 1)}"
    counts = ", ".join(f"{count:,} {label}" for label, count in classes.most_common())
    summary = f"{classes.total():,}{more} {noun} since {digest.since:%Y-%m-%d %H:%M} UTC: {counts}"
    url = console and f"{console}/#/incidents?severity={severity}"
    return Notice(uuid.uuid4().hex, "digest", moment(now), severity, summary, url, digest=digest)


def of_test(now: float, console: str | None) -> Notice:
    """It has every part of a real one, so that it tries a receiver's parsing too."""
    source, target, time = "192.0.2.1", "198.51.100.1", moment(now)  # kept for documentation by RFC 5737
    incident = Incident(
        id=uuid.uuid4().hex[:16],
        label=PROBE,
        source=source,
        target=target,
        first_seen=time,
        last_seen=time,
        flows=1,
        confidence=1.0,
        direction="external",
        severity=SEVERITIES[0],
        summary="This is a test notice from Greywatch; nothing was attacked",
        technique=Technique("T1595", TECHNIQUES["T1595"]),
        sources=1,
        targets=1,
        features=[],
        samples=[
            Flow(
                ts=time,
                src_ip=source,
                src_port=40000,
                dst_ip=target,
                dst_port=80,
                protocol="tcp",
                port_use="web",
                outcome="refused",
                confidence=1.0,
            )
        ],
        model="test",
        sensor=None,
    )
    return msgspec.structs.replace(of_incident(incident, "test", now, None), url=console and f"{console}/")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def one_line(text: str) -> str:
    """Cut short, with line breaks and other unprintable characters spelled out as escapes."""
    line = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: LONGEST_TEXT + 1])
    return line if len(line) <= LONGEST_TEXT else line[: LONGEST_TEXT - 3] + "..."


def facts(incident: Incident) -> dict[str, str]:
    """The few fields that a receiver would route or search by, without those that are null."""
    fields = {
        "incident": incident.id,
        "class": incident.label,
        "direction": incident.direction,
        "source": incident.source,
        "target": incident.target,
        "technique": incident.technique and incident.technique.id,
        "sensor": incident.sensor,
    }
    return {name: one_line(value) for name, value in fields.items() if isinstance(value, str)}
