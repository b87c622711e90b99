from signal import SIGINT, SIGKILL, SIGTERM

import pyarrow as pa

from tests.sensor.shipping.mock_service import reply
from tests.waiting import until

PORTS = range(2000, 12000)


def counted(service):
    return pa.concat_tables(service.counted.values()).to_pylist()


def final_ports(service):
    return sorted(record["src_port"] for record in counted(service) if record["final"])


def test_files_are_read_as_one_stream_and_leave_no_spool(start, service, write_capture, tmp_path):
    files = write_capture(range(2000, 2100), "a.pcap"), write_capture(range(2050, 2150), "b.pcap")
    sensor = start(
        "sensor", "--read", *files, variables={"GREYWATCH_URL": service.url, "GREYWATCH_NAME": "edge"}
    )
    assert sensor.end() == 0, sensor.log
    assert final_ports(service) == list(range(2000, 2150))
    assert set(service.column("sensor")) == {"edge"}
    assert not list(tmp_path.glob("greywatch/spool/*"))


def test_a_read_that_is_killed_and_run_again_delivers_what_an_undisturbed_one_does(
    start, service, write_capture
):
    command = (
        "sensor",
        "--read",
        write_capture(PORTS),
        "--url",
        service.url,
        "--batch-records",
        40,
        "--spool-mb",
        1,
    )
    assert start(*command).end() == 0
    undisturbed, requests = counted(service), len(service.requests)
    assert final_ports(service) == list(PORTS)
    service.counted.clear()
    service.requests.clear()

    for share, signal in ((0.05, SIGKILL), (0.3, SIGINT), (0.6, SIGKILL)):
        stall = reply(503, Retry_After="60")
        service.refuse = lambda _, at=share * requests, stall=stall: (
            stall if len(service.counted) > at else None
        )
        sensor = start(*command, "--drain-seconds", 0)
        sensor.says("cannot deliver")
        assert sensor.end(signal) == (130 if signal == SIGINT else -9)
    service.refuse = lambda _: None
    assert start(*command).end() == 0
    assert counted(service) == undisturbed
    assert len(service.requests) <= requests + 6  # it went on, and did not start over


def test_another_name_or_another_file_has_flow_ids_and_keys_of_its_own(start, service, write_capture):
    first, second = write_capture([2000], "a.pcap"), write_capture([2001], "b.pcap")
    runs = [(first, "one"), (first, "two"), (second, "one")]
    sensors = [start("sensor", "--read", file, "--name", name, "--url", service.url) for file, name in runs]
    assert [sensor.end() for sensor in sensors] == [0, 0, 0]
    assert len(set(service.column("flow_id"))) == 3
    assert min(service.column("flow_id")) >= 0


def test_a_silent_pipe_is_flushed_on_a_signal(start, service, write_capture):
    sensor = start("sensor", "--read", "-", "--url", service.url)
    sensor.process.stdin.write(write_capture(range(2000, 2500)).read_bytes())
    sensor.process.stdin.flush()
    until(lambda: sensor.metric("packets_total") == 500)
    assert sensor.end(SIGTERM) == 143
    assert final_ports(service) == list(range(2000, 2500))


def test_a_damaged_file_is_named_after_what_it_held_is_delivered(start, service, write_capture):
    file = write_capture(range(2000, 2500))
    file.write_bytes(file.read_bytes() + b"\xff" * 100)
    sensor = start("sensor", "--read", file, "--url", service.url)
    assert sensor.end() == 2
    assert "capture.pcap is damaged" in sensor.log.splitlines()[-1]
    assert final_ports(service) == list(range(2000, 2500))
    assert all("-cut-" in key for key in service.counted)  # a read that gets further has keys of its own


def test_a_file_that_is_not_traffic_is_refused_before_anything_is_compiled(start, service, tmp_path):
    (file := tmp_path / "notes.txt").write_text("no packets here")
    empty_cache = {"NUMBA_CACHE_DIR": str(tmp_path)}
    sensor = start("sensor", "--read", file, "--url", service.url, variables=empty_cache)
    assert sensor.end() == 2
    assert "notes.txt is not a pcap" in sensor.log and "compiling" not in sensor.log


def test_a_rejected_batch_fails_the_read_and_the_command_it_prints_sends_it_again(
    start, service, write_capture
):
    service.script = [reply(422, "record 0: wrong")]
    sensor = start("sensor", "--read", write_capture([2000]), "--url", service.url)
    assert sensor.end() == 1
    assert not service.counted
    assert start(*sensor.says("`greywatch (resend .*)`")[1].split()).end() == 0
    assert final_ports(service) == [2000]
