"""The time that a flow source has reached, told from its records, of which a few may be plain wrong."""

import numpy as np

from greywatch.jit import Array
from greywatch_sensor.flowlogs.flow import Kind

GOING_BACK = 1000  # late records in a row that start another recording


class Present:
    def __init__(self, kind: Kind) -> None:
        self.time = 0
        self.went_back = False  # with the latest records
        self._kind = kind
        self._recent: Array = np.zeros(kind.together, np.int64)
        self._late_in_a_row = 0

    def see(self, ends: Array) -> int:
        """Takes the ends of flows, as they arrived. Gives the number that came later than the bound."""
        together = self._kind.together
        if not self.time:
            self.time = _middle(ends[: 2 * together + 1])
        recent = np.concatenate([self._recent, ends])
        # A step forward is believed once a record that cannot share its fault has taken it too.
        times = np.maximum.accumulate(np.maximum(np.minimum(recent[:-together], ends), self.time))
        self._recent, self.time = recent[-together:], int(times[-1])

        prompt = np.flatnonzero(ends >= times - self._kind.lateness)
        self._late_in_a_row = len(ends) - 1 - prompt[-1] if len(prompt) else self._late_in_a_row + len(ends)
        self.went_back = self._late_in_a_row >= GOING_BACK
        if self.went_back:
            self.time, self._late_in_a_row = _middle(ends[-GOING_BACK:]), 0
        return len(ends) - len(prompt)


def _middle(times: Array) -> int:
    return int(np.sort(times)[(len(times) - 1) // 2])
