import logging
import time
from base64 import b64encode
from contextlib import ExitStack, closing
from email.utils import formatdate

import pytest

from greywatch.errors import GreywatchError
from greywatch_sensor.shipping.client import Client, Outcome
from greywatch_sensor.shipping.link import Link
from greywatch_sensor.shipping.resend import resend
from greywatch_sensor.shipping.sender import Sender
from greywatch_sensor.shipping.spool import Spool
from tests.sensor.shipping.mock_service import reply
from tests.waiting import until


@pytest.fixture
def spool(tmp_path):
    with closing(Spool(tmp_path, 1 << 20)) as spool:
        yield spool


@pytest.fixture
def send(spool, service):
    """Spools the batches and starts a sender; unless told not to, waits until it has nothing left."""
    with ExitStack() as resources:

        def send(batches, url=service.url, model=None, wait=True):
            for batch in batches:
                spool.put(batch)
            sender = Sender(spool, resources.enter_context(closing(Client(Link(url, model)))))
            resources.callback(sender.stop)
            deadline = time.monotonic() + 20
            assert not wait or sender.drain(lambda: time.monotonic() > deadline)
            return sender

        yield send


def refuse_flow(number):
    return lambda table: reply(422, "record 3: wrong") if number in table["flow_id"].to_pylist() else None


def test_batches_arrive_in_order_and_leave_the_spool(send, service, batches, tmp_path):
    assert send(batches(20)).tally.delivered == 200
    assert service.column("flow_id") == list(range(200))
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize(
    "answer",
    [
        *(reply(status, "not now") for status in (401, 403, 404, 429, 500, 503)),
        reply(502),
        reply(307, Location="/elsewhere"),
        pytest.param(reply(200), id="a login page"),
        pytest.param(reply(400), id="a proxy's 400"),
        "hang up",
    ],
)
def test_a_failure_is_retried_under_the_same_key_before_later_batches(send, service, batches, answer):
    service.script = [answer]
    assert send(batches(2)).tally.retries == 1
    assert [request.key for request in service.requests] == ["run-0", "run-0", "run-1"]
    assert service.column("flow_id") == list(range(20))


def test_the_retry_waits_for_retry_after(send, service, batches):
    service.script = [reply(503, "full", Retry_After="1")]
    send(batches(1))
    assert service.requests[1].at - service.requests[0].at >= 1


@pytest.mark.parametrize(("header", "seconds"), [(None, 120), ("soon", 0), ("-5", 0)])
def test_retry_after_may_be_a_date_or_nonsense(service, batches, header, seconds):
    service.script = [reply(429, Retry_After=header or formatdate(time.time() + 120, usegmt=True))]
    with closing(Client(Link(service.url))) as client:
        assert client.post(batches(1)[0]).retry_after == pytest.approx(seconds, rel=0.2)


def test_a_batch_that_is_too_large_is_halved_until_it_fits(send, service, batches):
    service.refuse = lambda table: reply(413) if len(table) > 3 else None
    assert send(batches(2)).tally.splits == 6
    assert list(service.counted)[:4] == ["run-0.0.0", "run-0.0.1", "run-0.1.0", "run-0.1.1"]
    assert service.column("flow_id") == list(range(20))


def test_a_half_is_not_sent_again_inside_its_whole_once_the_limit_is_raised(send, service, batches):
    service.script = [reply(413), None, reply(503, Retry_After="60")]
    first = send(batches(1), wait=False)
    until(lambda: first.trouble)
    first.stop()
    send([])
    assert service.column("flow_id") == list(range(10))


def test_a_limit_below_one_record_is_waited_out(send, service, batches):
    service.script = [reply(413)]
    assert send(batches(1, size=1)).tally.delivered == 1


@pytest.mark.parametrize("status", [400, 415, 422])
def test_an_invalid_batch_is_set_aside_and_the_rest_go_on(send, service, batches, spool, status, caplog):
    service.script = [reply(status, "record 3: wrong")]
    assert send(batches(2)).tally.rejected == 10
    assert service.column("flow_id") == list(range(10, 20))
    assert len(list(spool.folder.glob("rejected/*"))) == 1
    assert "record 3: wrong" in caplog.text
    assert f"greywatch resend {spool.folder}" in caplog.text


@pytest.mark.parametrize("too_large", [False, True])
def test_a_damaged_or_deleted_file_does_not_stop_the_queue(send, service, batches, spool, too_large):
    for batch in batches(3):
        spool.put(batch)
    damaged, deleted, _ = sorted(spool.folder.glob("waiting/*"))
    damaged.write_bytes(damaged.read_bytes()[:50])
    deleted.unlink()
    service.script = [reply(413)] * too_large
    assert (send([]).tally.rejected, spool.overflowed) == (10, 10)
    assert service.column("flow_id") == list(range(20, 30))


def test_a_service_that_hangs_never_holds_up_the_spool(send, service, batches, spool):
    service.open.clear()
    spool.limit = 3 * 4096
    first, *rest = batches(5)
    sender = send([first], wait=False)
    until(lambda: service.requests)
    for batch in rest:
        spool.put(batch)
    service.open.set()
    until(lambda: sender.tally.delivered == 30)
    assert list(service.counted) == ["run-0", "run-3", "run-4"]
    assert spool.overflowed == 20


def test_resend_delivers_what_was_set_aside_while_the_sensor_runs(send, service, batches, spool):
    service.refuse = lambda table: reply(422, "unknown column")
    send(batches(3))
    with closing(Client(Link(service.url))) as client:
        service.refuse = refuse_flow(15)
        tally = resend(spool.folder, client)
        assert (tally.delivered, tally.rejected) == (20, 10)
        service.refuse = lambda table: None
        assert resend(spool.folder, client).delivered == 10
    assert list(service.counted) == ["run-0", "run-2", "run-1"]
    assert not list(spool.folder.glob("*/*"))


def test_resend_delivers_what_a_stopped_sensor_left_and_keeps_it_on_failure(service, batches, spool):
    for batch in batches(2):
        spool.put(batch)
    spool.close()
    service.script = [None, reply(401, "no token")]
    with closing(Client(Link(service.url))) as client:
        with pytest.raises(GreywatchError, match=r"401 no token; give .* --token; 10 records were sent"):
            resend(spool.folder, client)
        assert resend(spool.folder, client).delivered == 10
    assert service.column("flow_id") == list(range(20))


def test_credentials_in_the_url_reach_the_service_and_no_log(send, service, batches, caplog):
    caplog.set_level(logging.INFO, "greywatch_sensor")
    service.script = [reply(503), reply(422, "wrong")]
    send(batches(2), url=service.url.replace("//", "//ada:hunter2@") + "/ids/?token=sesame", model="live")
    assert service.requests[0].headers["Authorization"] == f"Basic {b64encode(b'ada:hunter2').decode()}"
    assert service.requests[0].path == "/ids/classify?token=sesame&model=live"
    assert service.url in caplog.text
    assert "hunter2" not in caplog.text
    assert "sesame" not in caplog.text


def test_a_proxy_in_the_environment_gets_no_records(service, batches, monkeypatch):
    monkeypatch.setenv("http_proxy", service.url)
    monkeypatch.setenv("no_proxy", "")
    with closing(Client(Link(service.url + "/classify"))) as client:
        assert client.post(batches(1)[0]).outcome is Outcome.COUNTED
    assert service.requests[0].path == "/classify"  # a proxy is sent the whole URL


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://a:secret@host", "http://", "http://a:secret@host:x", ""]
)
def test_a_bad_url_is_named_but_not_shown(url):
    with pytest.raises(GreywatchError, match="--url must be") as caught:
        Client(Link(url))
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [
        ("https://127.0.0.1", ("127.0.0.1", 443)),
        ("http://[::1]:81", ("::1", 81)),
        ("http://0.0.0.0:8000", ("127.0.0.1", 8000)),
    ],
)
def test_the_endpoint_to_ignore_is_where_requests_go(url, endpoint):
    with closing(Client(Link(url))) as client:
        assert client.endpoints() == {endpoint}
