"""Checks the folder for a run's results before the long work starts."""

import os
from pathlib import Path

from greywatch.errors import GreywatchError


def check_writable(out: Path) -> None:
    """It makes nothing, so a run that fails leaves no empty folder."""
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise GreywatchError(f"cannot write to {out}: {nearest} is not a folder that you may write in")
