"""A notice as the JSON body that each kind of webhook takes."""

import html
import time
from datetime import timedelta
from typing import Any

from greywatch_service.outputs.notices import Notice, facts, moment, one_line

FIRING = timedelta(hours=1)  # a notice is sent once, so it has to outlast Alertmanager's grouping waits
SLACK_TEXT = 3000  # the most characters in a text object
ALERT_NAMES = {"digest": "GreywatchDigest", "test": "GreywatchTest"}


def plain(notice: Notice) -> Notice:
    return notice


def slack(notice: Notice) -> dict[str, Any]:
    """Only the link is in Slack's markup. All that a sender of records can choose is escaped plain text."""
    title = {"escalation": f"Severity rose to {notice.severity}", "digest": "Digest", "test": "Test"}.get(
        notice.kind, f"{notice.severity.capitalize()} severity"
    )
    headline = f"{title}: {one_line(notice.summary)}"
    details = []
    if notice.incident:
        details = [f"{name}: {value}" for name, value in facts(notice.incident).items()]
    elif notice.digest:
        details = [one_line(example.summary) for example in notice.digest.examples]
    notes = [_slack_text(detail) for detail in details]
    if notice.url:
        link = f"<{html.escape(notice.url, quote=False)}|Open the console>"
        notes.append({"type": "mrkdwn", "text": link, "verbatim": True})
    return {
        "text": _slack_text(headline)["text"],  # for push notifications, which show no blocks
        "mrkdwn": False,
        "unfurl_links": False,
        "blocks": [
            {"type": "section", "text": _slack_text(headline)},
            {"type": "context", "elements": notes},
        ],
    }


def _slack_text(text: str) -> dict[str, Any]:
    return {"type": "plain_text", "text": html.escape(text, quote=False)[:SLACK_TEXT], "emoji": False}


def alertmanager(notice: Notice) -> list[dict[str, Any]]:
    """Labels say which alert it is: an incident at a severity, or one digest."""
    labels = {"alertname": ALERT_NAMES.get(notice.kind, "GreywatchIncident"), "severity": notice.severity}
    annotations = {"summary": one_line(notice.summary)}
    if notice.incident:
        labels |= facts(notice.incident)
    elif notice.digest:
        labels["digest"] = notice.id
        annotations["description"] = "\n".join(
            one_line(example.summary) for example in notice.digest.examples
        )
    alert = {
        "labels": labels,
        "annotations": annotations,
        "startsAt": notice.time,
        # From now, or one that waited out an outage would arrive as already over and tell nobody.
        "endsAt": max(notice.time, moment(time.time())) + FIRING,
    }
    return [alert | ({"generatorURL": notice.url} if notice.url else {})]
