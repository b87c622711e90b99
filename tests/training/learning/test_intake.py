import io

import numpy as np
import pyarrow as pa
import pytest

from greywatch import Detector
from greywatch.errors import GreywatchError
from greywatch.incidents import find_incidents
from greywatch_sensor.meter import Meter
from greywatch_training.learning.intake import Traffic
from greywatch_training.traffic.dataset import metered
from tests.sensor.flowlogs.writers import conn, probes, tsv


@pytest.fixture(scope="module")
def live():
    return Detector.load("live", "cpu")


@pytest.fixture(scope="module")
def frame(capture):
    return pa.Table.from_batches(metered(capture, Meter())).to_pandas()


WRITERS = {
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True, date_format="iso"),
}


@pytest.mark.parametrize("form", ["pcap", *WRITERS])
def test_captures_and_exported_records_give_the_incidents_that_detect_does(
    form, capture, frame, live, tmp_path
):
    path = capture
    if form in WRITERS:
        WRITERS[form](frame, path := tmp_path / f"records.{form}")
    traffic = Traffic(live, io.BytesIO())
    found, expected = traffic.read([path]), find_incidents(metered(capture, Meter()), live)
    assert [(i.id, i.summary) for i in found] == [(i.id, i.summary) for i in expected]
    assert "203.0.113.9" in [incident.source for incident in found]
    assert len(np.concatenate(list(traffic))) == traffic.records == len(frame)


def test_a_flow_log_gives_its_records_and_its_incidents(live, tmp_path):
    ordinary = [conn(5 * number, id_orig_h="10.0.0.7") for number in range(50)]
    (path := tmp_path / "conn.log").write_text(tsv([*ordinary, *probes(range(1, 201))]))
    traffic = Traffic(live, io.BytesIO())
    assert [(incident.label, incident.source) for incident in traffic.read([path])] == [("Probe", "10.0.0.1")]
    assert traffic.records == 250


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda frame: frame.drop(columns="ts"), 'records.csv: the records have no "ts"'),
        (
            lambda frame: frame.assign(src_ip=frame["src_ip"].mask(frame.index == 7)),
            'record 7: "src_ip" is empty',
        ),
    ],
)
def test_records_that_could_raise_no_incident_are_refused(spoil, message, frame, live, tmp_path):
    spoil(frame).to_csv(path := tmp_path / "records.csv", index=False)
    with pytest.raises(GreywatchError, match=message):
        Traffic(live, io.BytesIO()).read([path])
