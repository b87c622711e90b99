"""An incident's notice as a Suricata EVE `alert` event."""

from typing import Any

import msgspec

from greywatch.incidents.classes import DOS, PROBE, R2L, U2R, kind_of
from greywatch.incidents.incident import Flow, Incident
from greywatch_service.outputs.community_id import community_id
from greywatch_service.outputs.notices import Notice, one_line

FIRST_SIGNATURE = 90_000_000  # clear of the public rule sets' ids, and of the range kept for local rules
TEST_SIGNATURE = FIRST_SIGNATURE + 1
PRIORITIES = {"critical": 1, "high": 1, "medium": 2, "low": 3}

# As Suricata's classification.config words them.
CATEGORIES = {
    PROBE: "Detection of a Network Scan",
    DOS: "Detection of a Denial of Service Attack",
    R2L: "Attempted User Privilege Gain",
    U2R: "Attempted Administrator Privilege Gain",
}
OTHER_CATEGORY = "Misc Attack"

INCIDENT_FIELDS = (
    *("id", "label", "source", "target", "first_seen", "last_seen", "flows", "confidence"),
    *("direction", "severity", "sources", "targets", "model"),
)


def event(notice: Notice) -> bytes:
    """One line of JSON. Its tuple is that of one sample flow, so that it joins with other tools' logs."""
    incident = notice.incident
    assert incident is not None, "a log gets no digest"
    flow = max(incident.samples, key=lambda flow: _likeness(flow, incident))
    fields = {
        "timestamp": f"{flow.ts:%Y-%m-%dT%H:%M:%S.%f%z}",
        "flow_id": int(incident.id[:12], 16),  # within the 53 bits that JavaScript holds
        "event_type": "alert",
        **_tuple(flow),
        "community_id": community_id(flow),
        "host": incident.sensor and one_line(incident.sensor),
        "alert": _alert(incident, is_test=notice.kind == "test"),
        "greywatch": {name: getattr(incident, name) for name in INCIDENT_FIELDS}
        | {"notice": notice.id, "kind": notice.kind, "summary": one_line(notice.summary), "url": notice.url}
        | {"community_ids": list(dict.fromkeys(filter(None, map(community_id, incident.samples))))},
    }
    return msgspec.json.encode({name: value for name, value in fields.items() if value is not None})


def _likeness(flow: Flow, incident: Incident) -> int:
    return len({flow.src_ip, flow.dst_ip} & {incident.source, incident.target} - {None})


def _tuple(flow: Flow) -> dict[str, Any]:
    fields: dict[str, Any] = {"src_ip": flow.src_ip, "dest_ip": flow.dst_ip}
    if flow.protocol == "icmp":
        return fields | {"proto": "IPv6-ICMP" if ":" in (flow.src_ip or flow.dst_ip or "") else "ICMP"}
    if flow.protocol == "other":
        return fields
    protocol = flow.protocol and flow.protocol.upper()
    return fields | {"src_port": flow.src_port, "dest_port": flow.dst_port, "proto": protocol}


def _alert(incident: Incident, is_test: bool) -> dict[str, Any]:
    """A signature stands for a technique, so that a SIEM can count and mute by it."""
    number, name, metadata = FIRST_SIGNATURE, f"Greywatch {one_line(incident.label)}", {}
    if is_test:
        number, name = TEST_SIGNATURE, "Greywatch test notice"
    elif technique := incident.technique:
        main, _, sub = technique.id.removeprefix("T").partition(".")
        number, name = number + 1000 * int(main) + int(sub or 0), f"{name}: {technique.name}"
        metadata = {"mitre_technique_id": [technique.id], "mitre_technique_name": [technique.name]}
    alert: dict[str, Any] = {
        "action": "allowed",
        "gid": 1,
        "signature_id": number,
        "rev": 1,
        "signature": name,
        "category": CATEGORIES.get(kind_of(incident.label), OTHER_CATEGORY),
        "severity": PRIORITIES[incident.severity],
        "metadata": metadata,
    }
    ends = {"source": incident.source, "target": incident.target}
    return alert | {end: {"ip": address} for end, address in ends.items() if address}
