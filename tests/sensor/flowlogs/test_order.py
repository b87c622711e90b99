from collections import Counter
from random import Random

import pytest

from greywatch_sensor.flowlogs import meter
from greywatch_sensor.flowlogs.flow import ZEEK
from greywatch_sensor.flowlogs.logs import LogReader
from greywatch_sensor.remarks import Remarks
from tests.sensor.flowlogs.writers import SMALL, conn, pick, probes, tsv

SLOW_SCAN = probes(range(1, 2001), gap=2)  # over an hour


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """Small logs then wait no longer than large ones do."""
    monkeypatch.setattr(meter, "_AT_ONCE", 1)


def metered(conns, at_once=50, rounds=False):
    flow_meter, batches = meter.FlowMeter(ZEEK, SMALL), []
    flows = LogReader("log", ZEEK, Counter(), Remarks()).read(tsv(conns).encode())
    for start in range(0, len(flows), at_once):
        batches += flow_meter.feed(flows[start : start + at_once])
        if rounds:
            batches += flow_meter.end_round()
    held = flow_meter.open_connections
    batches += flow_meter.flush()
    return [row for batch in batches for row in batch.to_pylist()], flow_meter.counters() | {"held": held}


def test_records_minutes_out_of_order_give_the_features_of_the_ordered_log():
    random = Random(0)
    records, counters = metered(sorted(SLOW_SCAN, key=lambda row: row["ts"] + random.uniform(0, 590)))
    assert records == metered(SLOW_SCAN)[0]
    assert counters["late_records"] == 0
    assert counters["held"] < 500


def test_a_record_past_the_bound_is_counted_and_still_judged():
    records, counters = metered([*SLOW_SCAN[1:], SLOW_SCAN[0]])
    assert counters["late_records"] == 1
    assert sorted(pick(records, "dst_port")) == list(range(1, 2001))


def test_a_long_connection_written_at_its_end_is_not_late():
    assert metered([*SLOW_SCAN, conn(0, duration=4000)])[1]["late_records"] == 0


@pytest.mark.parametrize("place", [0, 1000])
@pytest.mark.parametrize("seconds", [10**9, -(10**9)])
@pytest.mark.parametrize("rounds", [False, True])
def test_one_wild_timestamp_expires_nothing(place, seconds, rounds):
    wild = conn(seconds, id_orig_h="10.9.9.9", id_resp_h="10.9.9.8")
    records, counters = metered([*SLOW_SCAN[:place], wild, *SLOW_SCAN[place:]], rounds=rounds)
    scan = [record for record in records if record["src_ip"] == "10.0.0.1"]
    assert pick(scan, "pair_ports_long") == pytest.approx(
        pick(metered(SLOW_SCAN)[0], "pair_ports_long"), abs=2
    )
    assert counters["late_records"] == (seconds < 0)


def test_a_log_that_goes_back_to_an_earlier_day_has_windows_again():
    records, _ = metered([*probes(range(1, 500), start=86400, gap=2), *SLOW_SCAN])
    # A port every 2 s, fading over 600 s, settles at 300.
    assert 280 <= records[-1]["pair_ports_long"] <= 301


def test_live_records_that_come_together_but_happened_apart_are_no_burst():
    prompt = [conn(4000 + number, id_orig_h="10.9.9.9", id_resp_h="10.9.9.8") for number in range(200)]
    records, _ = metered([*prompt, *SLOW_SCAN[-200:]], at_once=200, rounds=True)
    # A port every 2 s, fading over 5 s, settles at 3.
    assert pick(records[-1:], "dst_port", "pair_ports_short") == [(2000, 3)]


def test_a_live_flood_that_comes_minutes_late_is_still_a_burst():
    prompt = [conn(300 + number) for number in range(200)]
    records, _ = metered([*prompt, *probes([80] * 200, gap=0.001)], at_once=200, rounds=True)
    assert records[-1]["service_failed_short"] >= 190


def test_the_records_that_wait_are_bounded(monkeypatch):
    monkeypatch.setattr(meter, "MAX_WAITING", 100)
    records, counters = metered(probes(range(1, 1001)))
    assert counters["held"] <= 150
    assert pick(records, "dst_port") == list(range(1, 1001))


def test_rotated_logs_are_read_in_order_of_time_whatever_their_names(files):
    assert files.read(tsv(SLOW_SCAN[1000:]), tsv(SLOW_SCAN[:1000])) == files.read(tsv(SLOW_SCAN))
    assert files.counters["late_records"] == 0
