"""A model bundle: a folder with `manifest.json`, an ONNX graph, and a VGG16's safetensors. No pickle."""

import hashlib
import json
import os
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from greywatch.encoding import CODES, MAX_CATEGORIES, EncoderTables
from greywatch.errors import BundleError
from greywatch.schema import Schema

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
LARGEST_SIDE = 256

Kind = Literal["vgg16", "knn", "bpnn", "elman", "goa-bpnn", "goa-elman", "xgboost"]
RECURRENT: tuple[Kind, ...] = ("elman", "goa-elman")

Part = Literal["weights", "graph", "layers"]
SUFFIXES: dict[Part, str] = {"weights": ".safetensors", "graph": ".onnx", "layers": ".safetensors"}
# The quickest on a CPU comes first.
RUNTIMES: dict[Part, str] = {"layers": "numba", "graph": "onnx", "weights": "torch"}


class Architecture(msgspec.Struct, frozen=True):
    """A VGG16's size. With `pixels` set it is torchvision's own, on the image enlarged to that side."""

    size: str
    widths: tuple[int, ...]  # channels in each of the five blocks
    dense: int
    dropout: float
    pixels: int | None = None


class StoredFile(msgspec.Struct, frozen=True):
    name: Annotated[str, msgspec.Meta(pattern=r"^\w[\w.-]*$")]
    sha256: str


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    kind: Kind = "vgg16"
    # Every model takes the encoder's image. For "levels" it is only a row of bytes, one a field.
    input_form: Literal["rgb", "levels"] = "rgb"
    runtimes: tuple[str, ...] = ()  # one for each of the files
    classes: tuple[str, ...]
    normal_class: str
    mask: tuple[str, ...]  # the fields the network sees, in image order
    example: dict[str, Any]  # a typical harmless record: each needed field's median, or commonest name
    architecture: Architecture | None = None  # a VGG16's
    training_rows_held: int = 0  # how many training records can be read back from the graph
    seed: int
    recipe: dict[str, Any]
    training_data: list[dict[str, Any]]
    scores: dict[str, Any]
    files: dict[Part, StoredFile] = {}
    schema: Schema
    encoder: EncoderTables
    familiar: bytes = b""  # the reference of `greywatch.drift`; a bundle without one has no drift gauge


@dataclass(frozen=True)
class Bundle:
    name: str
    folder: Path
    manifest: Manifest

    @property
    def architecture(self) -> Architecture:
        if self.manifest.architecture is None:
            raise BundleError(f'the model "{self.name}" is {self.manifest.kind}; this needs a VGG16')
        return self.manifest.architecture

    def read(self, part: Part) -> bytes:
        """The bytes of one part, checked against the manifest."""
        stored = self.manifest.files[part]
        try:
            content = (self.folder / stored.name).read_bytes()
        except OSError as error:
            raise _damaged(self.folder, f"{stored.name} cannot be read ({error.strerror})") from error
        if hashlib.sha256(content).hexdigest() != stored.sha256:
            raise _damaged(self.folder, f"{stored.name} does not match its checksum")
        return content


def shipped() -> dict[str, Path]:
    root = Path(str(files("greywatch_models")))
    return {path.parent.name: path.parent for path in sorted(root.glob(f"*/{MANIFEST}"))}


def load_bundle(model: str | os.PathLike[str]) -> Bundle:
    """Open a shipped bundle by name, or any other by its folder, and check every file of it."""
    folder = _locate(model)
    bundle = Bundle(folder.name, folder, load_manifest(folder))
    for part in bundle.manifest.files:
        bundle.read(part)
    return bundle


def load_manifest(model: str | os.PathLike[str]) -> Manifest:
    folder = _locate(model)
    try:
        content = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, Any])
        version = content.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise BundleError(
                f'bundle "{folder}" has format version {version}, newer than the version {FORMAT_VERSION} '
                "that this Greywatch reads; upgrade Greywatch"
            )
        if content.pop("sha256", None) != _checksum(content):
            raise _damaged(folder, f"{MANIFEST} does not match its checksum")
        manifest = msgspec.convert(content, Manifest)
    except (msgspec.DecodeError, RecursionError) as error:
        raise _damaged(folder, f"{MANIFEST} is not valid ({error})") from error
    if not _holds_together(manifest):
        raise _damaged(folder, f"the parts of {MANIFEST} do not fit one another")
    return manifest


def _runtimes(stored: dict[Part, StoredFile]) -> tuple[str, ...]:
    return tuple(runtime for part, runtime in RUNTIMES.items() if part in stored)


def _holds_together(manifest: Manifest) -> bool:
    tables, side = manifest.encoder.fields, manifest.encoder.side
    return (
        manifest.mask == tuple(table.name for table in tables)
        and 0 < len(set(manifest.mask).intersection(manifest.schema.names)) == len(tables)
        and manifest.normal_class in manifest.classes
        and len(set(manifest.classes)) == len(manifest.classes)
        and "graph" in manifest.files
        and manifest.runtimes == _runtimes(manifest.files)
        and 0 < side <= LARGEST_SIDE
        and sum(len(table.palette) for table in tables) <= 3 * side * side * CODES
        and all(table.palette and len(table.palette) % CODES == 0 for table in tables)
        and all(len(table.categories or table.edges) <= MAX_CATEGORIES for table in tables)
    )


def save_bundle(folder: Path, manifest: Manifest, parts: dict[Part, bytes]) -> None:
    """Write a bundle, or replace the one in `folder`. Other files there are left alone.

    Parts are named for their content and the manifest goes last, in one rename. So a reader, or a crash,
    finds the old bundle or the new one and never a mixture.
    """
    folder.mkdir(parents=True, exist_ok=True)
    stored = {}
    for part, content in parts.items():
        digest = hashlib.sha256(content).hexdigest()
        stored[part] = StoredFile(f"{part}-{digest[:12]}{SUFFIXES[part]}", digest)
        write_atomically(folder / stored[part].name, content)
    manifest = msgspec.structs.replace(manifest, files=stored, runtimes=_runtimes(stored))
    fields = msgspec.json.decode(msgspec.json.encode(manifest))
    text = json.dumps(fields | {"sha256": _checksum(fields)}, indent=1)
    write_atomically(folder / MANIFEST, f"{text}\n".encode())
    for part, suffix in SUFFIXES.items():
        for path in folder.glob(f"{part}-{'[0-9a-f]' * 12}{suffix}"):
            if part not in stored or path.name != stored[part].name:
                path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{path.name}.tmp")
    with temporary.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)


def _locate(model: str | os.PathLike[str]) -> Path:
    names = shipped()
    if isinstance(model, str) and model in names:
        return names[model]
    folder = Path(model).expanduser().absolute()
    try:
        (folder / MANIFEST).stat()  # `is_file` would call a folder that we may not read absent
    except FileNotFoundError, NotADirectoryError:
        raise BundleError(
            f'model "{model}" is neither a shipped one ({", ".join(names)}) nor a folder with a {MANIFEST}'
        ) from None
    return folder


def _checksum(fields: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _damaged(folder: Path, problem: str) -> BundleError:
    return BundleError(f'bundle "{folder}" is damaged: {problem}; copy or train it again')
