import asyncio

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from xgboost import XGBClassifier

from greywatch import Detector
from greywatch.errors import GreywatchError
from greywatch_service.batching import Batcher
from greywatch_training import pipeline
from greywatch_training.classic import shallow
from greywatch_training.recipe import Arch, Order, Selector, recipe_for
from greywatch_training.tables import read_labelled

CLASSIC = [arch for arch in Arch if arch is not Arch.vgg16]


def trained(path, out, **changes):
    recipe = recipe_for({}, **{"steps": 400, "hops": 10, "top": 3} | changes)
    pipeline.train(pipeline.prepare(pipeline.Data(read_labelled([path])), recipe), out, recipe)
    return Detector.load(out)


def levels_of(detector, frame):
    return detector.images(frame).reshape(len(frame), -1)[:, : len(detector.manifest.mask)]


@pytest.fixture(scope="module")
def detectors(own_csv, tmp_path_factory):
    return {arch: trained(own_csv, tmp_path_factory.mktemp("models") / arch, arch=arch) for arch in CLASSIC}


@pytest.fixture(scope="module")
def runs_of_one_label():
    """A weak feature, in a file that changes its label every 100 rows."""
    is_attack = np.arange(4000) // 100 % 2
    signal = np.random.default_rng(0).normal(is_attack, 1)
    return pd.DataFrame({"signal": signal, "label": np.array(["normal", "attack"])[is_attack]})


@pytest.fixture(scope="module")
def elman(runs_of_one_label, tmp_path_factory):
    folder = tmp_path_factory.mktemp("elman")
    runs_of_one_label.to_csv(folder / "runs.csv", index=False)
    return trained(folder / "runs.csv", folder / "elman", arch=Arch.elman, order=Order.file)


@pytest.mark.parametrize("arch", CLASSIC)
def test_every_model_is_a_bundle_that_classifies_and_explains(detectors, own_frame, arch):
    detector = detectors[arch]
    assert detector.manifest.kind == arch
    assert {"port", "Bytes Out", "gap"} <= set(detector.manifest.mask)
    assert (detector.classify(own_frame)["label"] == own_frame["Class"]).mean() > 0.93
    assert {path.suffix for path in detector.folder.iterdir()} == {".html", ".json", ".md", ".onnx"}
    beacons = detector.classify(own_frame[own_frame["Class"] == "beacon"], explain=True)
    assert beacons.filter(like="attribution").mean().idxmax() == "attribution_gap"
    assert detector.classify(own_frame[:0]).empty


@pytest.mark.parametrize("two_classes", [False, True])
def test_the_graphs_trees_are_xgboosts(own_csv, own_frame, tmp_path, two_classes):
    detector = trained(own_csv, tmp_path, arch=Arch.xgboost, holdout=0, two_classes=two_classes)
    labels = read_labelled([own_csv]).labels(detector.classes)
    levels = levels_of(detector, own_frame)
    expected = XGBClassifier(base_score=0.5).fit(levels, labels).predict_proba(levels)
    found = detector.classify(own_frame, probabilities=True).filter(regex="^p_")
    assert found.to_numpy() == pytest.approx(expected, abs=1e-4)


def test_knn_votes_as_scikit_learn_does_and_says_that_it_holds_rows(own_csv, own_frame, tmp_path):
    detector = trained(own_csv, tmp_path, arch=Arch.knn, selector=Selector.none)
    labels = read_labelled([own_csv]).labels(detector.classes)
    held, levels = pipeline.held_out(labels, 0.3, 0), levels_of(detector, own_frame).astype(float)
    expected = KNeighborsClassifier().fit(levels[~held], labels[~held]).predict_proba(levels[held])
    found = detector.classify(own_frame[held], probabilities=True).filter(regex="^p_")
    assert np.isclose(found, expected, atol=1e-4).all(axis=1).mean() > 0.99  # ties may fall another way
    assert detector.manifest.training_rows_held == (~held).sum()
    assert "holds its training data" in (tmp_path / pipeline.CARD).read_text()


def test_an_elman_step_follows_equations_13_to_15():
    # One unit: x = sigmoid(2 u - 1 + 3 context), y = 4 x + 5. For u = 0.5 twice, x is 0.5, then sigmoid(1.5).
    weights, windows = torch.tensor([[2.0, -1, 4, 5, 3]]), torch.full((2, 1, 1), 0.5)
    outputs = shallow.logits(shallow.Shape(1, 1, 1, recurrent=True), weights, windows)
    assert outputs.flatten().tolist() == pytest.approx([7, 4 * 0.817574 + 5])


def test_the_hidden_layer_has_the_size_of_equation_16():
    assert [shallow.Shape.of(*ends, False).hidden for ends in ((10, 2), (10, 10), (42, 7))] == [5, 6, 9]


def test_grasshoppers_start_a_network_nearer_to_the_answer(own_csv, tmp_path):
    def accuracy(arch):
        manifest = trained(own_csv, tmp_path / arch, arch=arch, steps=1, hops=100).manifest
        return manifest.scores[pipeline.HELD_OUT]["accuracy"]

    assert accuracy(Arch.goa_bpnn) > accuracy(Arch.bpnn) + 0.1


def test_in_file_order_an_elman_network_reads_the_answer_off_earlier_rows(elman):
    # One row alone is right 69% of the time at best: the normal distribution's mass below 0.5.
    by_order = elman.manifest.scores[pipeline.HELD_OUT]["accuracy_by_order"]
    assert by_order["shuffled"] < 0.72 < 0.8 < by_order["file"]


def test_its_state_lasts_one_input_however_that_is_cut(elman, runs_of_one_label):
    images = elman.images(runs_of_one_label)
    whole = elman.judge_images(images).probabilities
    follower = elman.in_sequence()
    parts = [follower.judge_images(part).probabilities for part in np.split(images, [1, 150, 150])]
    assert np.concatenate(parts) == pytest.approx(whole, abs=1e-6)
    assert elman.judge_images(images).probabilities == pytest.approx(whole)
    assert len(np.unique(elman.judge_images(images[[0] * 3]).confidence)) == 3


def test_the_service_never_merges_an_elman_networks_requests(elman, runs_of_one_label):
    requests = np.split(elman.images(runs_of_one_label[95:115]), 4)
    batcher = Batcher(elman, lambda rows: None)

    async def together():
        return await asyncio.gather(*map(batcher.judge, requests))

    for verdicts, images in zip(asyncio.run(together()), requests, strict=True):
        assert verdicts.confidence.tolist() == elman.judge_images(images).confidence.tolist()
    batcher.close()


def test_only_a_vgg16_runs_on_pytorch(detectors):
    assert Detector.load(detectors[Arch.knn].folder, "cuda").runtime.device == "cpu"
    with pytest.raises(GreywatchError, match="runs on onnx; not on"):
        Detector.load(detectors[Arch.knn].folder, runtime="torch")
