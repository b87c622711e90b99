import pwd
from pathlib import Path

import pytest

from greywatch.errors import GreywatchError
from greywatch.paths import data_dir


@pytest.mark.parametrize(
    ("setting", "folder"),
    [
        ("/var/lib", "/var/lib/greywatch"),
        ("", "/home/ids/.local/share/greywatch"),
        ("relative", "/home/ids/.local/share/greywatch"),
    ],
)
def test_the_data_folder_follows_the_xdg_rules(monkeypatch, setting, folder):
    monkeypatch.setenv("HOME", "/home/ids")
    monkeypatch.setenv("XDG_DATA_HOME", setting)
    assert data_dir() == Path(folder)


def test_a_user_with_no_home_is_told_what_to_set(monkeypatch):
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_DATA_HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(GreywatchError, match="no home folder; set XDG_DATA_HOME"):
        data_dir()
