"""Reads labelled tables from files and finds their labels."""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from greywatch import unsw
from greywatch.errors import FormatError, GreywatchError, RecordError
from greywatch.records.columns import match_columns
from greywatch.records.reader import RecordReader, form_of, place_of, read_table
from greywatch.records.rules import Records, fold
from greywatch.records.streams import open_file
from greywatch.schema import LABEL_NAMES
from greywatch_training import datasets
from greywatch_training.packing import of_one_type, packed

log = logging.getLogger(__name__)

MAX_CLASSES = 64
NORMAL_NAMES = ("normal", "benign", "0", "false")
ATTACK = "attack"  # the second of two classes
ATTACK_NAMES = (ATTACK, "anomaly", "malicious", "1", "true")  # they do not say which attack
UNSW_CLASS = "attack_cat"

Labels = NDArray[np.intp]  # places in a tuple of classes


@dataclass(frozen=True)
class LabelledTable:
    """Columns as the files had them, unchecked, with each row's label as written."""

    columns: pa.Table
    label_names: tuple[str, ...]
    label_places: NDArray[np.intp]
    sources: list[dict[str, Any]]
    paths: Sequence[Path] = ()

    @cached_property
    def data_set(self) -> datasets.DataSet | None:
        return datasets.recognise(self.columns.column_names)

    @property
    def names_no_attack(self) -> bool:
        """Whether its labels only say "attack or not"."""
        folded = set(map(fold, self.label_names))
        return not folded.isdisjoint(ATTACK_NAMES) and folded <= {*NORMAL_NAMES, *ATTACK_NAMES}

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.data_set.settings if self.data_set else {}

    def records(self, reader: RecordReader) -> Iterator[Records]:
        """The schema's columns, checked. Addresses and times are of no use here, and may be in any form."""
        places = match_columns(self.columns.column_names, reader.rules.schema.fields)
        try:
            yield from reader.table(self.columns.select(list(places.values()) or [0]))
        except RecordError as error:
            raise self._in_file(error) from None

    def _in_file(self, error: RecordError) -> GreywatchError:
        """The error in a row of the whole table, told of the file that the row came from."""
        for source, path in zip(self.sources, self.paths, strict=False):
            if error.index < source["rows"]:
                return _placed(error, path)
            error = error.after(-source["rows"])
        return error

    def only(self, kept: NDArray[np.bool_]) -> LabelledTable:
        return replace(self, columns=self.columns.filter(kept), label_places=self.label_places[kept])

    def labels(self, classes: tuple[str, ...]) -> Labels:
        """Each row's place in `classes`, the harmless one first. A known attack stands for its class."""
        places = dict.fromkeys(NORMAL_NAMES[:2], 0) | {
            fold(name): place for place, name in enumerate(classes)
        }
        if any_attack := classes[1:] == (ATTACK,):
            places = dict.fromkeys(NORMAL_NAMES, 0) | places
        mapped = []
        for number, name in enumerate(self.label_names):
            place = places.get(fold(name), places.get(fold(datasets.class_of(name) or "")))
            if place is None and not any_attack:
                index = int((self.label_places == number).argmax())
                problem = f"is {name[:40]!r}; it must be one of {', '.join(classes)}"
                raise self._in_file(RecordError(index, "label", problem))
            mapped.append(1 if place is None else place)
        return np.array(mapped, np.intp)[self.label_places]

    def classes(self, normal_class: str | None = None, two: bool = False) -> tuple[str, ...]:
        """The classes to train, the harmless one first. With `two`, every attack is of one class."""
        found = self._classes_found()
        if len(found) < 2 or (len(found) > MAX_CLASSES and not two):
            raise GreywatchError(
                f"training needs 2 to {MAX_CLASSES} classes, and the labels hold {len(found)}"
            )
        by_fold = {fold(name): name for name in found}
        wanted = NORMAL_NAMES if normal_class is None else (fold(normal_class),)
        normal = next((by_fold[name] for name in wanted if name in by_fold), None)
        if normal is None:
            raise GreywatchError(
                f"say which class is harmless with --normal-class: one of {', '.join(found[:MAX_CLASSES])}"
            )
        if self.data_set and self.names_no_attack:
            return "normal", ATTACK
        return (normal, ATTACK) if two else (normal, *(name for name in found if name != normal))

    def _classes_found(self) -> list[str]:
        if known := self.data_set:
            classes = {name: datasets.class_of(name) for name in self.label_names}
            odd = [name for name, found in classes.items() if found not in known.classes]
            if not odd:
                return [name for name in known.classes if name in classes.values()]
            # Attacks' own names among classes of the user's would each be taken for a class.
            if any(found and fold(found) != fold(name).removesuffix(".") for name, found in classes.items()):
                raise GreywatchError(
                    f"label {odd[0][:40]!r} is no {known.name} attack, as others are; write its class instead"
                )
        return sorted({fold(name): name for name in reversed(self.label_names)}.values())


def read_labelled(paths: Sequence[Path], label: str | None = None) -> LabelledTable:
    tables, sources = [], []
    for path in paths:
        with open_file(path) as (head, stream):
            table = packed(read_table(stream, form_of(head)))
            if not len(table):
                raise FormatError("there are no records")
            known = datasets.recognise(table.column_names)
            is_unsw = known is not None and known.schema.name == unsw.SCHEMA.name
            table, name = _label_last(table, label, is_unsw)
        if (blank := pc.index(table.columns[-1], "").as_py()) >= 0:
            raise _placed(RecordError(blank, name, "is empty; every training record needs a class"), path)
        tables.append(table)
        sources.append({"file": path.name, "rows": len(table), "sha256": _sha256(path)})
        if is_unsw and (warning := datasets.swapped_unsw_file(path.name, len(table))):
            log.warning(warning)
            sources[-1]["warning"] = warning
    return replace(labelled(_joined(tables, paths), sources), paths=paths)


def read_tests(paths: Sequence[Path], label: str | None = None) -> dict[str, LabelledTable]:
    """Each by its file's name, with a number where two share one."""
    names = [path.name for path in paths]
    return {
        name + f" ({number + 1})" * (names.count(name) > 1): read_labelled([path], label)
        for number, (name, path) in enumerate(zip(names, paths, strict=True))
    }


def labelled(table: pa.Table, sources: list[dict[str, Any]]) -> LabelledTable:
    """A table whose last column is the label."""
    labels = table.columns[-1].combine_chunks().dictionary_encode()
    columns = table.remove_column(table.num_columns - 1)
    places = labels.indices.to_numpy().astype(np.intp)
    return LabelledTable(columns, tuple(labels.dictionary.to_pylist()), places, sources)


def _label_last(table: pa.Table, label: str | None, is_unsw: bool) -> tuple[pa.Table, str]:
    """Also the name that the column of labels had."""
    found = match_columns(table.column_names, (UNSW_CLASS, *LABEL_NAMES) if label is None else (label,))
    if not found:
        wanted = f'named "{label}"' if label else "of labels"
        raise FormatError(
            f"there is no column {wanted}; name one of its {table.num_columns} columns with --label"
        )
    name, place = next(iter(found.items()))
    try:
        labels = pc.utf8_trim_whitespace(table.column(place).cast(pa.string())).fill_null("")
    except pa.ArrowException:
        raise FormatError(f'column "{name}" holds neither names nor numbers') from None
    if is_unsw and fold(name) == UNSW_CLASS:  # the 49-column files leave it empty where there is no attack
        labels = pc.replace_substring_regex(labels, "^$", "Normal")
    return table.remove_column(place).append_column("label", labels), name


def _joined(tables: list[pa.Table], paths: Sequence[Path]) -> pa.Table:
    """One table, in the first file's column order. Of a known data set, only what every file has."""
    if len(tables) == 1:
        return tables[0]
    names = [name for name in tables[0].column_names[:-1] if name.strip()]
    known = datasets.recognise(names)
    wanted = known.columns if known else names
    places = [match_columns(table.column_names[:-1], wanted) for table in tables]
    for found, path in zip(places, paths, strict=True):
        if absent := [name for name in (known.schema.names if known else names) if name not in found]:
            raise FormatError(f'{path} has no column "{absent[0]}", which {paths[0]} has')
    names = [name for name in places[0] if all(name in found for found in places)]
    aligned = [
        table.select([*(found[name] for name in names), table.num_columns - 1]).columns
        for table, found in zip(tables, places, strict=True)
    ]
    tables.clear()  # so that a column which has to be converted is not held twice
    columns = [
        of_one_type([chunk for file in aligned for chunk in file.pop(0).chunks])
        for _ in range(len(names) + 1)
    ]
    return pa.table(columns, names=[*names, "label"])


def _placed(error: RecordError, path: Path) -> GreywatchError:
    """With its file and line. A table keeps no lines, so the file is read again, unless it was a pipe."""
    if path.is_file():
        with open_file(path) as (head, stream):
            error = error.after(0, place_of(stream, form_of(head), error.index))
    return GreywatchError(f"{path}: {error}")


def _sha256(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
