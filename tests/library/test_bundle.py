import json
import shutil

import pytest

from greywatch import Detector
from greywatch.bundle import load_bundle, save_bundle, shipped
from greywatch.errors import BundleError


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(shipped()["kdd99"], tmp_path / "mine")


def edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("name", shipped())
def test_a_shipped_bundle_is_small_and_has_a_card_and_no_local_paths(name):
    files = list(shipped()[name].iterdir())
    assert sum(file.stat().st_size for file in files) < 5_000_000
    assert "greywatch " in (shipped()[name] / "MODEL_CARD.md").read_text()
    assert not any(b"site-packages" in file.read_bytes() for file in files)


def test_a_copy_goes_by_its_folders_name(copy):
    assert Detector.load(copy).name == "mine"


@pytest.mark.parametrize("pattern", ["*.onnx", "weights-*", "layers-*", "manifest.json"])
def test_a_file_cut_short_is_refused_by_name(copy, pattern):
    (path,) = copy.glob(pattern)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(BundleError, match=f'mine" is damaged: {path.name}'):
        load_bundle(copy)


def test_an_absent_part_is_refused_by_name(copy):
    (path,) = copy.glob("*.onnx")
    path.unlink()
    with pytest.raises(BundleError, match=f"{path.name} cannot be read"):
        load_bundle(copy)


def test_a_changed_manifest_is_refused_but_a_reformatted_one_is_not(copy):
    edit_manifest(copy)
    assert load_bundle(copy).manifest.normal_class == "normal"
    edit_manifest(copy, normal_class="DoS")
    with pytest.raises(BundleError, match="does not match its checksum"):
        load_bundle(copy)


def test_a_newer_bundle_asks_for_an_upgrade(copy):
    edit_manifest(copy, format_version=99)
    with pytest.raises(BundleError, match=r'mine" has format version 99.*upgrade'):
        load_bundle(copy)


def test_an_unknown_name_lists_the_shipped_ones():
    with pytest.raises(BundleError, match=r'"kdd98" is neither a shipped one \(kdd99'):
        load_bundle("kdd98")


def test_saving_over_a_bundle_replaces_its_parts_and_nothing_else(copy):
    (copy / "notes.onnx").write_text("mine")
    save_bundle(copy, load_bundle(copy).manifest, {"graph": b"new", "weights": b"newer"})
    assert load_bundle(copy).read("graph") == b"new"
    assert len(list(copy.glob("graph-*"))) == 1
    assert (copy / "notes.onnx").read_text() == "mine"


def test_a_save_that_dies_midway_leaves_the_old_bundle(copy):
    old = load_bundle(copy)
    with pytest.raises(TypeError):
        save_bundle(copy, old.manifest, {"graph": b"new", "weights": None})
    assert load_bundle(copy).manifest == old.manifest
