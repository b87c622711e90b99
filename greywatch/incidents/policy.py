"""What an operator says of the network: which addresses are home, and which alerts are allowed."""

import re
from collections.abc import Collection, Iterable, Sequence
from copy import copy

import numpy as np
from numpy.typing import NDArray

from greywatch.errors import GreywatchError
from greywatch.incidents.addresses import Networks, Words

PRIVATE = (
    *("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "127.0.0.0/8"),
    *("fc00::/7", "fe80::/10", "::1"),
)
TERMS = ("source", "target", "port", "class")
PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


class Allowance:
    """One entry of the allow-list, such as `10.0.0.5,port=22,class=R2L`. A flow must match all its terms."""

    def __init__(self, text: str, origin: str = "--allow") -> None:
        self.text = text
        self._setting = f"{origin} {text[:100]!r}"
        terms: dict[str, str] = {}
        for term in text.split(","):
            name, value = map(str.strip, term.split("=", 1) if "=" in term else ("source", term))
            if name not in TERMS or name in terms or not value:
                raise GreywatchError(
                    f"{self._setting} must give each of {', '.join(TERMS)} at most once, "
                    "as in source=10.0.0.5,port=22,class=R2L"
                )
            terms[name] = value
        self._source, self._target = (
            Networks([terms[name]], self._setting) if name in terms else None for name in ("source", "target")
        )
        self._ports = self._port_range(terms["port"]) if "port" in terms else None
        self._label = terms.get("class")

    def check_class(self, attacks: Collection[str]) -> None:
        if self._label is not None and self._label.casefold() not in map(str.casefold, attacks):
            raise GreywatchError(f"{self._setting} names no class of attack; there is {', '.join(attacks)}")

    def matches(
        self,
        classes: Sequence[str],
        labels: NDArray[np.intp],
        ends: tuple[Words, Words],
        ports: NDArray[np.int32],
    ) -> NDArray[np.bool_]:
        named = [self._label is None or self._label.casefold() == name.casefold() for name in classes]
        matched: NDArray[np.bool_] = np.array(named)[labels]
        for networks, addresses in zip((self._source, self._target), ends, strict=True):
            if networks:
                matched &= networks.hold(addresses)
        if self._ports:
            matched &= (ports >= self._ports[0]) & (ports <= self._ports[1])
        return matched

    def _port_range(self, text: str) -> tuple[int, int]:
        found = PORTS.fullmatch(text)
        if not found or not int(found[1]) <= int(found[2] or found[1]) <= 65535:
            raise GreywatchError(
                f"{self._setting} must have a port up to 65535, or a range such as 8000-8099"
            )
        return int(found[1]), int(found[2] or found[1])


class Policy:
    """With no `home_nets`, home is the private ranges and a sensor's own addresses."""

    def __init__(self, home_nets: Iterable[str] = (), allow: Iterable[str] = ()) -> None:
        given = [network for text in home_nets for network in text.split(",")]
        self._is_default = not given
        self.home = Networks(given or PRIVATE, "--home-net")
        self.allowances = [Allowance(text) for text in allow]

    def check_classes(self, attacks: Collection[str]) -> None:
        """A misspelt class would allow nothing, in silence."""
        for allowance in self.allowances:
            allowance.check_class(attacks)

    def also_allowing(self, allowances: Iterable[Allowance]) -> Policy:
        policy = copy(self)
        policy.allowances = [*self.allowances, *allowances]
        return policy

    def for_sensor(self, addresses: Sequence[str]) -> Policy:
        if not addresses or not self._is_default:
            return self
        policy = copy(self)
        policy.home = Networks([*PRIVATE, *addresses], "the sensor's list of its addresses")
        return policy
