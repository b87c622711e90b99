"""What the rules hold of each class of attack, and the other numbers worth tuning."""

import re
from functools import lru_cache
from typing import NamedTuple

QUIET_SECONDS = 900  # an incident ends after this long; a slow scan leaves a few minutes between probes
FULL_CONFIDENCE = 0.9  # a flow weighs 1 from here up, and less in proportion below
FLOOD_PACKETS = 500  # a single flow judged DoS is an incident from this many packets
CROWD = 4  # this many sources on one target in a minute, or targets in one network, are one attack
PEER_RATIO = 10  # but only those count that have at least a tenth of the busiest one's flows
DOMINANT = 4  # an incident names an address that has most of its flows, and this many times the next one's

PROBE, DOS, R2L, U2R = "Probe", "DoS", "R2L", "U2R"
DIRECTIONS = ("external", "inbound", "outbound", "internal")  # by 2 * (source is home) + (target is home)
SEVERITIES = ("low", "medium", "high", "critical")


class ClassRule(NamedTuple):
    least: float  # the weight of flows that makes an incident of one source's activity
    least_pooled: float  # the same where sources are pooled by target, which pools stray flows too
    least_a_minute: int  # a minute with fewer flows is no part of an incident; a trickle is no flood
    severities: tuple[str, str, str, str]  # in the order of DIRECTIONS


RULES = {
    PROBE: ClassRule(5, 20, 0, ("low", "low", "high", "high")),
    DOS: ClassRule(20, 20, 3, ("medium", "high", "high", "high")),
    R2L: ClassRule(3, 8, 0, ("medium", "medium", "high", "high")),
    U2R: ClassRule(1, 1, 0, ("critical", "critical", "critical", "critical")),
}
OTHER = ClassRule(5, 20, 0, ("medium", "medium", "high", "high"))  # the classes of a user's own bundle

# How other data sets name the same things: "DoS Hulk", "DrDoS_DNS", "PortScan", "SSH-Patator".
_SPELLINGS = {
    DOS: r"(?<![a-z])(d|dr)?dos(?![a-z])|flood",
    PROBE: r"probe|scan|recon",
    R2L: r"r2l|brute|patator|password",
    U2R: r"u2r",
}


@lru_cache(1024)
def kind_of(label: str) -> str:
    """The class whose rules a bundle's own class follows, or else itself."""
    return next((kind for kind, words in _SPELLINGS.items() if re.search(words, label, re.I)), label)


def rule_of(label: str) -> ClassRule:
    return RULES.get(kind_of(label), OTHER)
