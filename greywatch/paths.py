"""Where Greywatch keeps its state."""

import os
from pathlib import Path

from greywatch.errors import GreywatchError


def data_dir() -> Path:
    """The user's folder for stores and spools, by the XDG base directory rules. It may not exist yet."""
    base = Path(os.environ.get("XDG_DATA_HOME", ""))
    if not base.is_absolute():  # the rules say to ignore a relative one
        try:
            base = Path.home() / ".local" / "share"
        except RuntimeError:
            raise GreywatchError("this user has no home folder; set XDG_DATA_HOME to a full path") from None
    return base / "greywatch"
