"""Decides whose activity each cell is, cuts that activity into episodes, and says which are incidents."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

from greywatch.incidents.addresses import ANY, NETWORK, REGION, widen
from greywatch.incidents.alerts import SECOND, Trait
from greywatch.incidents.cells import Place
from greywatch.incidents.classes import (
    CROWD,
    DOS,
    FULL_CONFIDENCE,
    PEER_RATIO,
    PROBE,
    QUIET_SECONDS,
    R2L,
    kind_of,
    rule_of,
)
from greywatch.incidents.evidence import Evidence

QUIET = QUIET_SECONDS * SECOND

# As plain numbers, which are many times quicker to test than flags.
UNPROMPTED, TALKED, DECISIVE, SHARED = map(
    int, (Trait.UNPROMPTED, Trait.TALKED, Trait.DECISIVE, Trait.SHARED)
)


class Group(NamedTuple):
    """One source's activity, or all that was aimed at a target."""

    label: str
    inside: bool
    pooled: bool
    address: bytes  # the source; if pooled the target, its network or its region

    @property
    def key(self) -> bytes:
        return bytes([self.inside, self.pooled, len(self.address)]) + self.address + self.label.encode()

    @classmethod
    def of(cls, key: bytes) -> Group:
        return cls(key[3 + key[2] :].decode(), bool(key[0]), bool(key[1]), key[3 : 3 + key[2]])


class Tally(Protocol):
    """The little of a cell's evidence that grouping reads."""

    @property
    def flows(self) -> int: ...

    @property
    def traits(self) -> int: ...


class Span(Protocol):
    @property
    def first(self) -> int: ...

    @property
    def last(self) -> int: ...


Cells = Mapping[Place, Tally]


def assign(cells: Cells) -> dict[Place, Group]:
    """The group of each of one minute's cells. A victim's replies have none, and nor have strays."""
    victims = {place.target for place, cell in cells.items() if cell.traits & UNPROMPTED} - {ANY}
    cells = {
        place: cell
        for place, cell in cells.items()
        if cell.traits & UNPROMPTED or victims.isdisjoint((place.source, widen(place.source)))
    }
    leaders = _leaders(cells)
    groups = _own_groups({place: cell for place, cell in cells.items() if place not in leaders})
    for place, leader in leaders.items():
        while leader in leaders:
            leader = leaders[leader]
        groups[place] = groups[leader]
    flows: Counter[Group] = Counter()
    for place, group in groups.items():
        flows[group] += cells[place].flows
    kept = {group for group, count in flows.items() if count >= rule_of(group.label).least_a_minute}
    kept.update(group for place, group in groups.items() if cells[place].traits & DECISIVE)
    return {place: group for place, group in groups.items() if group in kept}


def _leaders(cells: Cells) -> dict[Place, Place]:
    """For cells that look like the misjudged part of a busier one in another class, that busier one."""
    if len({place.label for place in cells}) < 2:
        return {}
    by_ends = defaultdict(list)
    for place in cells:
        by_ends[place.source, place.target].append(place)

    def strength(place: Place) -> tuple[int, str, Place]:
        return cells[place].flows, place.label, place

    leaders = {}
    for place, cell in cells.items():
        # A break-in needs a conversation, so one that had it is never put down to the scan around it.
        if cell.traits & DECISIVE or (cell.traits & TALKED and kind_of(place.label) not in (PROBE, DOS)):
            continue
        ends = [(place.source, target) for target in (place.target, widen(place.target), ANY)]
        if cell.flows < max(rule_of(place.label).least, CROWD):  # too few to be more than one of a crowd
            ends += [(ANY, place.target), (ANY, widen(place.target))]
        rivals = [rival for pair in ends for rival in by_ends.get(pair, ()) if rival.label != place.label]
        if rivals and (leader := max(place, *rivals, key=strength)) != place:
            leaders[place] = leader
    return leaders


def _own_groups(cells: Cells) -> dict[Place, Group]:
    sources: defaultdict[Group, list[int]] = defaultdict(list)
    for place, cell in cells.items():
        sources[_pool(place)].append(cell.flows)
    crowded = {
        pool
        for pool, flows in sources.items()
        if pool.address and _is_crowd(flows) and not _would_hide(pool, flows)
    }
    groups = {}
    for place, cell in cells.items():
        kind = kind_of(place.label)
        by_target = kind == DOS or _pool(place) in crowded or (kind == R2L and cell.traits & SHARED)
        if place.source == ANY or (by_target and place.target != ANY):
            groups[place] = _pool(place)
        else:
            groups[place] = Group(place.label, place.inside, False, place.source)
    for sizes in (NETWORK, REGION) if len(groups) >= CROWD else ():
        _join_neighbours(groups, cells, sizes)
    return groups


def _pool(place: Place) -> Group:
    return Group(place.label, place.inside, True, place.target)


def _is_crowd(flows: Iterable[int]) -> bool:
    busiest = sorted(flows, reverse=True)[:CROWD]
    return len(busiest) == CROWD and busiest[-1] * PEER_RATIO >= busiest[0]


def _would_hide(pool: Group, flows: list[int]) -> bool:
    """Whether one source is an incident, and all of them together are not."""
    rule = rule_of(pool.label)
    return max(flows) >= rule.least and sum(flows) < rule.least_pooled


def _join_neighbours(groups: dict[Place, Group], cells: Cells, sizes: tuple[int, int]) -> None:
    wider = {
        place: Group(group.label, group.inside, True, widen(group.address, sizes))
        for place, group in groups.items()
        if group.pooled
    }
    flows: defaultdict[Group, Counter[bytes]] = defaultdict(Counter)
    for place, group in wider.items():
        member = groups[place].address if sizes is NETWORK else widen(groups[place].address)
        flows[group][member] += cells[place].flows
    crowded = {group for group, parts in flows.items() if _is_crowd(parts.values())}
    groups.update({place: group for place, group in wider.items() if group in crowded})


def split_at_quiet[Item: Span](items: Iterable[Item]) -> list[list[Item]]:
    """Cuts one group's evidence into episodes, wherever it was quiet for longer than the quiet period."""
    runs: list[list[Item]] = []
    last = -QUIET - 1
    for item in sorted(items, key=lambda item: item.first):
        if item.first - last > QUIET:
            runs.append([])
        runs[-1].append(item)
        last = max(last, item.last)
    return runs


def is_incident(group: Group, evidence: Evidence) -> bool:
    # Replies can flood a target, as reflection does. Anywhere else they are what a victim sends.
    any_packet = kind_of(group.label) == DOS and group.pooled
    if evidence.traits & DECISIVE and (any_packet or evidence.traits & UNPROMPTED):
        return evidence.flows > 0
    weights = [
        min(sample.confidence / FULL_CONFIDENCE, 1) * (any_packet or bool(sample.traits & UNPROMPTED))
        for sample in evidence.samples
    ]
    rule = rule_of(group.label)
    least = rule.least_pooled if group.pooled else rule.least
    return evidence.distinct_flows().number * sum(weights) >= least * len(weights)
