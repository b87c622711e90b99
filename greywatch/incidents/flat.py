"""An incident as one row of a table."""

from typing import Any

import msgspec

from greywatch.incidents.incident import Incident

CSV_COLUMNS = (
    *("id", "label", "source", "target", "first_seen", "last_seen", "flows", "confidence", "direction"),
    *("severity", "summary", "technique", "features"),
)


def flat(incident: Incident) -> dict[str, Any]:
    """Its fields as JSON has them, but with the technique and the features as plain text."""
    row: dict[str, Any] = msgspec.to_builtins(incident)
    row["technique"] = incident.technique and incident.technique.id
    row["features"] = " ".join(feature.name for feature in incident.features)
    return row
