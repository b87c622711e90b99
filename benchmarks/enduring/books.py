"""What the clients sent and were told, kept as /metrics must have it."""

from collections import Counter

from enduring import Finding
from enduring.client import Reply
from enduring.posts import Post, labels_in
from greywatch_service.refusals import Reason

COUNTERS = {"flows_total": "flows", "alerts_total": "alerts", "rejected_requests_total": "refusals"}


class Books:
    def __init__(self) -> None:
        self.statuses = Counter()
        self._expected = Counter()

    def enter(self, post: Post, reply: Reply) -> None:
        self.statuses[reply.status] += 1
        if reply.status != 200:
            self._expected["rejected_requests_total", Reason(reply.status).name] += 1
            return
        model, labels = labels_in(reply)
        assert labels.total() == post.records, f"{labels.total()} verdicts on {post.records} records"
        if post.counts:
            self._expected["flows_total", model] += post.records
            del labels["normal"]
            self._expected.update({("alerts_total", label, model): count for label, count in labels.items()})

    def against(self, metrics: Counter) -> list[Finding]:
        findings = []
        for counter, what in COUNTERS.items():
            found, expected = (
                Counter({key: int(value) for key, value in side.items() if key[0] == counter})
                for side in (metrics, self._expected)
            )
            must_be = f"{expected.total():,}, and equal in each series"
            findings.append(Finding(f"{what} counted", f"{found.total():,}", must_be, found == expected))
        return findings
