"""What the outbox needs of a place that notices go to."""

from collections.abc import Sequence
from typing import Protocol

from greywatch_service.outputs.notices import Notice


class DeliveryError(Exception):
    """The message is fit for a log: it has no part of a webhook's URL."""

    def __init__(self, reason: str, retry_after: float = 0.0, refused: bool = False) -> None:
        super().__init__(reason)
        self.retry_after = retry_after  # seconds
        self.refused = refused  # the fault is in this notice, and the next may pass


class Receiver(Protocol):
    kind: str
    is_log: bool  # a log gets every incident and no digest
    batch: int  # the most notices in one `send`

    def send(self, notices: Sequence[Notice]) -> None:
        """Raises DeliveryError unless all were handed over."""
