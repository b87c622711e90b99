import json
import os

from tests.service.outputs.receivers import SECRET


def test_each_output_gets_a_test_notice_and_its_result_is_printed(greywatch, make_hook, tmp_path):
    plain, slack = make_hook(), make_hook()
    variables = os.environ | {"GREYWATCH_WEBHOOK": f"{plain.url} slack+{slack.url}"}
    plain.answers.append((403, {}))
    done = greywatch("notify", "--eve-log", tmp_path / "eve.json", env=variables)
    assert done.stdout.splitlines() == [
        "eve: sent",
        "webhook: failed: it answered 403 Forbidden",
        "slack: sent",
    ]
    assert done.returncode == 1 and SECRET not in done.stderr
    assert slack.told("text") == ["Test: This is a test notice from Greywatch; nothing was attacked"]
    assert json.loads((tmp_path / "eve.json").read_text())["alert"]["signature"] == "Greywatch test notice"

    assert greywatch("notify", "--webhook", plain.url).returncode == 0
    assert plain.told("kind") == ["test"]


def test_with_no_output_it_says_so(greywatch):
    done = greywatch("notify")
    assert done.returncode == 2 and done.stderr.startswith("greywatch: no output is set")
