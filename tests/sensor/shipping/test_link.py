from contextlib import closing
from pathlib import Path

import pytest

from greywatch.errors import GreywatchError
from greywatch_sensor.shipping.client import Client
from greywatch_sensor.shipping.link import Link
from greywatch_sensor.shipping.sender import Sender
from greywatch_sensor.shipping.spool import Spool
from tests.sensor.shipping.mock_service import reply
from tests.waiting import until


@pytest.mark.parametrize("status", [401, 403])
def test_a_refused_token_keeps_the_spool_until_its_file_is_mended(service, batches, tmp_path, caplog, status):
    (file := tmp_path / "token").write_text("stale-secret\n")
    is_mended = lambda: service.requests[-1].headers["Authorization"] == "Bearer fresh-secret"  # noqa: E731
    service.refuse = lambda table: None if is_mended() else reply(status, "not this token")
    with (
        closing(Spool(tmp_path / "spool", 1 << 20)) as spool,
        closing(Client(Link(service.url, token_file=file))) as client,
    ):
        for batch in batches(3):
            spool.put(batch)
        sender = Sender(spool, client)
        until(lambda: sender.tally.retries >= 2)
        assert (spool.waiting.records, spool.rejected.records) == (30, 0)
        file.write_text("fresh-secret\nstale-secret\n")
        until(lambda: sender.tally.delivered == 30)
        sender.stop()
    assert caplog.text.count(f"{status} not this token; put the service's send token in {file}") == 1
    assert "-secret" not in caplog.text


@pytest.mark.parametrize(
    ("url", "given", "problem"),
    [
        ("http://127.0.0.1", {"token": "secret", "token_file": Path("f")}, "not both"),
        ("http://me:secret@127.0.0.1", {"token": "secret"}, "not both"),
        ("http://127.0.0.1", {"token": "secret\r\nX-Other: 1"}, "--token must hold a token"),
        ("http://127.0.0.1", {"token_file": Path("secret")}, "--token-file names: No such file"),
        ("http://127.0.0.1", {"ca_file": Path("ca.pem")}, "need an https:// address"),
        ("https://127.0.0.1", {"ca_file": Path("absent.pem")}, "cannot read --tls-ca absent.pem"),
        ("https://127.0.0.1", {"key_file": Path("key.pem")}, "--tls-key needs --tls-cert"),
    ],
)
def test_a_bad_link_is_refused_at_once_and_no_secret_is_quoted(url, given, problem):
    with pytest.raises(GreywatchError, match=problem) as refusal:
        Client(Link(url, **given))
    assert "secret" not in str(refusal.value)


def test_a_link_shows_no_secret_and_warns_of_one_in_the_clear(caplog):
    link = Link("http://ids.example", token="secret")
    Client(link).close()
    assert "unencrypted" in caplog.text
    assert "secret" not in caplog.text + repr(link) + repr(Link("http://me:secret@ids.example"))
