import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from greywatch_sensor.shipping.batches import Batcher, halve
from tests.sensor.shipping.mock_service import unpack


def records(start, stop):
    names = pa.array([f"host-{number}" for number in range(start, stop)], pa.string()).dictionary_encode()
    return pa.record_batch({"flow_id": pa.array(range(start, stop), pa.int64()), "src_ip": names})


def cut(pieces, **options):
    batcher = Batcher("edge", "run", **options)
    return [*batcher.add(pieces), *batcher.flush()]


@given(st.lists(st.integers(0, 25), max_size=6))
def test_batches_do_not_depend_on_how_the_records_arrived(marks):
    marks = [0, *sorted(marks), 25]
    made = cut(map(records, marks, marks[1:], strict=False), size=10)
    assert [(batch.key, batch.records) for batch in made] == [("run-0", 10), ("run-1", 10), ("run-2", 5)]
    assert [row for batch in made for row in unpack(batch.body).to_pylist()] == [
        {"flow_id": number, "src_ip": f"host-{number}", "sensor": "edge"} for number in range(25)
    ]


def test_skipped_batches_keep_their_numbers():
    (batch,) = cut([records(0, 25)], size=10, skip=2)
    assert batch.key == "run-2"
    assert unpack(batch.body)["flow_id"].to_pylist() == [20, 21, 22, 23, 24]


def test_halves_hold_every_record_and_only_their_own_names():
    (whole,) = cut([records(0, 7)], size=10)
    first, second = halve(whole)
    assert (first.key, second.key) == ("run-0.0", "run-0.1")
    assert unpack(first.body).to_pylist() + unpack(second.body).to_pylist() == unpack(whole.body).to_pylist()
    assert unpack(first.body).schema == unpack(whole.body).schema
    assert len(unpack(first.body)["src_ip"].chunk(0).dictionary) == 3


def test_a_batch_and_its_halves_carry_the_sensors_addresses():
    (batch,) = cut([records(0, 4)], size=10, addresses=["192.0.2.4", "2001:db8::4"])
    for piece in (batch, *halve(batch)):
        assert unpack(piece.body).schema.metadata == {b"greywatch.sensor_addresses": b"192.0.2.4 2001:db8::4"}
