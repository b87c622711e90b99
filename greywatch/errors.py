"""The errors a user can cause and mend. Each message says what was wrong, where, and what to do."""

import re
from importlib.util import find_spec


class GreywatchError(Exception):
    """Bad input or a bad setting. The command line prints the message and exits 2."""


class FormatError(GreywatchError):
    """Bytes that cannot be read as the format they claim to be."""


class LimitError(GreywatchError):
    """Input past a stated limit of size."""


class BundleError(GreywatchError):
    """A model bundle that is absent, damaged or too new."""


class RecordError(GreywatchError):
    """One record breaks its schema. `index` counts from 0; `field` is None when the whole record is wrong.

    `place` says where a file has the record, such as "line 7", if its form has lines.
    """

    def __init__(self, index: int, field: str | None, problem: str, place: str = "") -> None:
        super().__init__(index, field, problem, place)
        self.index = index
        self.field = field
        self.problem = problem
        self.place = place

    def __str__(self) -> str:
        place = f"{self.place}, " if self.place else ""
        subject = "" if self.field is None else f'"{self.field}" '
        return f"{place}record {self.index}: {subject}{self.problem}"

    def after(self, records: int, place: str = "") -> RecordError:
        """The same error, counted from the start of a stream in which `records` came before its batch."""
        return RecordError(self.index + records, self.field, self.problem, place or self.place)


def without_errno(error: Exception) -> str:
    """The message of a system's error, or of a library's that quotes one."""
    return re.sub(r"\[Errno -?\d+\] ", "", str(error))


EXTRAS = {
    "gpu": ("torch", "torchvision"),
    "train": ("torch", "torchvision", "onnx", "onnxscript", "sklearn", "xgboost"),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in EXTRAS[extra])


def require_extra(extra: str, purpose: str) -> None:
    if not has_extra(extra):
        raise GreywatchError(
            f'{purpose} needs the "{extra}" extra: run `pip install ".[{extra}]"` in a Greywatch checkout'
        )
