"""Says in a sentence what an episode's evidence shows, and names its MITRE ATT&CK technique."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from greywatch.incidents.addresses import NETWORK, REGION, SIZE, UNNAMED, spell, widen
from greywatch.incidents.alerts import SECOND, Trait
from greywatch.incidents.classes import DOMINANT, DOS, FLOOD_PACKETS, PROBE, R2L, U2R, kind_of
from greywatch.incidents.evidence import Evidence
from greywatch.incidents.sketches import Count

TECHNIQUES = {
    "T1018": "Remote System Discovery",
    "T1046": "Network Service Discovery",
    "T1068": "Exploitation for Privilege Escalation",
    "T1110": "Brute Force",
    "T1110.001": "Brute Force: Password Guessing",
    "T1498.001": "Network Denial of Service: Direct Network Flood",
    "T1498.002": "Network Denial of Service: Reflection Amplification",
    "T1499": "Endpoint Denial of Service",
    "T1499.001": "Endpoint Denial of Service: OS Exhaustion Flood",
    "T1499.002": "Endpoint Denial of Service: Service Exhaustion Flood",
    "T1499.004": "Endpoint Denial of Service: Application or System Exploitation",
    "T1595": "Active Scanning",
    "T1595.001": "Active Scanning: Scanning IP Blocks",
}
MOST = 0.5


class Telling(NamedTuple):
    sentence: str
    technique: str | None


def dominant[Value: Hashable](values: Iterable[Value]) -> Value | None:
    counts = Counter(values)
    (value, count), *runner_up = counts.most_common(2)
    is_clear = count > MOST * counts.total() and all(count >= DOMINANT * other for _, other in runner_up)
    return value if is_clear else None


class Scene:
    """What most of an episode's flows have in common. Each attribute is None where they differ."""

    def __init__(self, label: str, evidence: Evidence) -> None:
        self.label, self.evidence = label, evidence
        samples = evidence.samples
        self.source = dominant(sample.source for sample in samples)
        self.target = dominant(sample.target for sample in samples)
        port = dominant(sample.dst_port for sample in samples)
        self.port = port if port and port > 0 else None
        self.protocol = dominant(sample.protocol for sample in samples)
        self.port_use = dominant(sample.port_use for sample in samples)
        self.opening = dominant(sample.opening for sample in samples)
        self.flows = evidence.distinct_flows()
        self.lasting = f"in {_duration(evidence.last - evidence.first)}"

    @property
    def who(self) -> str:
        if self.source is None:
            sources = self.evidence.distinct("sources")  # an estimate may overshoot the flows
            return _counted(sources._replace(number=min(sources.number, self.flows.number)), "source")
        return spell(self.source) or "an unnamed source"

    @property
    def whom(self) -> str:
        if self.target is not None:
            return spell(self.target) or "an unnamed target"
        hosts = self.evidence.distinct("targets")
        targets = [sample.target for sample in self.evidence.samples]
        if self.source is not None and (self.port is not None or self.protocol == "icmp"):
            hosts = _at_least(hosts, self.evidence.peak("hosts"))
        for sizes in (NETWORK, REGION):
            if len(networks := {widen(target, sizes) for target in targets}) == 1 and UNNAMED not in targets:
                (network,) = networks
                if hosts.number <= 256 ** (SIZE - len(network)):
                    return f"{_counted(hosts, 'host')} in {spell(network)}"
                break
        return _counted(hosts, "host")

    @property
    def service(self) -> str:
        """Such as "TCP port 22" or "40 UDP ports", or nothing."""
        noun = f"{self.protocol.upper()} port" if self.protocol in ("tcp", "udp") else "port"
        ports = self.evidence.distinct("ports")
        if self.port:
            return f"{noun} {self.port}"
        return _counted(ports, noun) if ports.number and self.protocol not in ("icmp", "other") else ""

    @property
    def where(self) -> str:
        return f"{self.service} of {self.whom}" if self.service else self.whom

    def mostly(self, trait: Trait) -> bool:
        return self.evidence.share(trait) > MOST


def tell(scene: Scene) -> Telling:
    teller = {PROBE: _scan, DOS: _flood, R2L: _guessing, U2R: _escalation}.get(kind_of(scene.label), _plain)
    sentence, technique = teller(scene)
    if sentence.startswith(("about ", "an ")):  # and not an IPv6 address
        sentence = sentence[0].upper() + sentence[1:]
    return Telling(sentence, technique)


def _plain(scene: Scene, technique: str | None = None) -> Telling:
    flows = _counted(scene.flows, "flow")
    label = "an attack" if scene.label.casefold() == "attack" else scene.label
    return Telling(f"{scene.who} sent {flows} judged {label} to {scene.where} {scene.lasting}", technique)


def _scan(scene: Scene) -> Telling:
    evidence, from_home = scene.evidence, scene.mostly(Trait.FROM_HOME)
    ports, accepting = evidence.distinct("ports"), evidence.distinct("accepting")
    technique = "T1046" if from_home else "T1595" if scene.target else "T1595.001"
    if not ports.number or scene.protocol in ("icmp", "other"):
        act = "pinged" if scene.port_use == "echo" else "probed"
        found = f"; {_floor(accepting)} answered" if accepting.number and not scene.target else ""
        technique = "T1018" if from_home and not scene.target else technique
        return Telling(f"{scene.who} {act} {scene.whom} {scene.lasting}{found}", technique)
    if scene.source is not None:
        ports = _at_least(ports, evidence.peak("ports"))
    tried = scene.service if scene.port else _counted(ports, "port")
    found = "; none was seen open" if scene.mostly(Trait.STATED) else ""
    if accepting.number:
        found = f"; {_floor(accepting)} {'was' if accepting.number == 1 else 'were'} open"
        found += " in all" * (scene.target is None and not scene.port)
    return Telling(f"{scene.who} tried {tried} on {scene.whom} {scene.lasting}{found}", technique)


def _flood(scene: Scene) -> Telling:
    who, packets = scene.who, scene.evidence.peak("packets")
    if scene.mostly(Trait.LAND):
        return Telling(
            f"{scene.whom} was sent packets forged to come from its own address (land)", "T1499.004"
        )
    amount = _counted(scene.flows, "flow")
    if packets >= max(FLOOD_PACKETS, scene.flows.number):
        amount = f"at least {packets:,} packets"
    if scene.mostly(Trait.FRAGMENTS):
        return Telling(f"{who} sent {scene.whom} IP fragments that overlap or are too long", "T1499.004")
    if scene.mostly(Trait.REVERSED) or not scene.mostly(Trait.UNPROMPTED):
        origin = f" from {scene.service}" if scene.service else ""
        return Telling(
            f"{who} flooded {scene.whom} with replies{origin}: {amount} {scene.lasting}", "T1498.002"
        )
    if scene.mostly(Trait.STALLED) and scene.mostly(Trait.ACCEPTED):
        held = _counted(scene.flows, "stalled connection")
        return Telling(f"{who} tied up {scene.where} with {held} {scene.lasting}", "T1499.002")
    if scene.protocol is None and scene.flows.number < 2:
        return _plain(scene, "T1499")
    means, technique = " with ICMP" * (scene.protocol == "icmp"), "T1498.001"
    if scene.protocol == "tcp" and scene.mostly(Trait.TALKED) and scene.mostly(Trait.ACCEPTED):
        means, technique = " with connections", "T1499.002"
    elif scene.protocol == "tcp":
        means, technique = " with SYNs" * (scene.opening == "syn"), "T1499.001"
    return Telling(f"{who} flooded {scene.where}{means}: {amount} {scene.lasting}", technique)


def _guessing(scene: Scene) -> Telling:
    refused = scene.evidence.peak("logins")
    if not refused and scene.port_use is None:  # KDD99's R2L is any break-in from afar
        return _plain(scene, "T1110")
    flows = _counted(scene.flows, "connection")
    act = "guessed passwords" if refused else "probably guessed passwords"
    seen = (
        f"; at least {refused:,} {'login was' if refused == 1 else 'logins were'} refused" if refused else ""
    )
    technique = "T1110.001" if scene.target else "T1110"
    return Telling(f"{scene.who} {act} on {scene.where}: {flows} {scene.lasting}{seen}", technique)


def _escalation(scene: Scene) -> Telling:
    if not scene.mostly(Trait.ROOT):
        return _plain(scene, "T1068")
    return Telling(f"{scene.who} got a root shell on {scene.where}", "T1068")


def _at_least(count: Count, window: int) -> Count:
    """A model flags a scan only after its first few probes, which the sensor's windows did count."""
    return Count(window, exact=False) if window > count.number else count


def _number(count: Count) -> str:
    if count.exact:
        return f"{count.number:,}"
    return f"about {count.number if count.number < 1000 else int(float(f'{count.number:.2g}')):,}"


def _floor(count: Count) -> str:
    return f"at least {_number(count)}" if count.exact else _number(count)


def _counted(count: Count, noun: str) -> str:
    return f"{_number(count)} {noun}{'' if count.number == 1 else 's'}"


def _duration(microseconds: int) -> str:
    seconds = microseconds / SECOND
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under a second"
