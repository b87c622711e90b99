"""Decides which incidents get a notice of their own and which go into a digest. It does no I/O."""

import msgspec

from greywatch.incidents.classes import SEVERITIES
from greywatch.incidents.incident import Incident
from greywatch_service.outputs.notices import Digest, moment

BURST = 10  # notices of one severity at once
NOTICE_SECONDS = 360  # and then one more for each of these
STORM_SECONDS = 60  # from the first incident past that allowance to the digest that reports it
STORM_DIGEST_SECONDS = 900  # the least time between two such digests


class Lane(msgspec.Struct):
    """Each severity is paced apart, so that a storm of lesser incidents cannot hide a graver one."""

    severity: str
    refilled: float = 0.0  # when the whole allowance is back; all times are seconds since 1970
    last_digest: float = 0.0
    digest: Digest | None = None

    @property
    def is_low(self) -> bool:
        return self.severity == SEVERITIES[0]

    def admit(self, incident: Incident, now: float) -> bool:
        """Whether it gets its own notice. If not, it is now in the digest."""
        refilled = max(self.refilled, now) + NOTICE_SECONDS
        if not self.is_low and refilled <= now + BURST * NOTICE_SECONDS:
            self.refilled = refilled
            return True
        self.digest = self.digest or Digest(moment(now))
        self.digest.add(incident)
        return False

    def is_due(self, now: float, digest_seconds: float) -> bool:
        if self.digest is None:
            return False
        waited = now - self.digest.since.timestamp()
        if self.is_low:
            return waited >= digest_seconds
        return waited >= STORM_SECONDS and now - self.last_digest >= STORM_DIGEST_SECONDS

    def take_digest(self, now: float, digest_seconds: float) -> Digest | None:
        if not self.is_due(now, digest_seconds):
            return None
        digest, self.digest, self.last_digest = self.digest, None, now
        return digest
