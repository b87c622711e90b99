import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from greywatch import Detector
from greywatch.drift import Familiar
from greywatch.encoding import Encoder
from greywatch.errors import GreywatchError
from greywatch_training import pipeline
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.examples import make_examples
from greywatch_training.inference import schema_of
from greywatch_training.network import augmentation, fitting
from greywatch_training.network.palettes import Palettes
from greywatch_training.recipe import Fitness, Recipe, Selector, Size
from greywatch_training.selection import fitness
from greywatch_training.selection.selectors import select_features
from greywatch_training.tables import read_labelled

QUICK = Recipe(wolves=6, iterations=8, steps=400, batch_size=64)


def train(path, out, recipe):
    return pipeline.train(pipeline.prepare(pipeline.Data(read_labelled([path])), recipe), out, recipe)


def examples_of(path):
    table = read_labelled([path])
    classes = table.classes(None)
    return make_examples(table.columns, table.labels(classes), classes, *schema_of(table, ()))


@pytest.fixture(scope="module")
def own_examples(own_csv):
    return examples_of(own_csv)


@pytest.fixture(scope="module")
def own_bundle(own_csv, greywatch, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundles") / "own"
    result = greywatch("train", own_csv, "--out", out, "--wolves", 6, "--iterations", 8, "--batch-size", 64)
    assert result.returncode == 0, result.stderr
    return out


def test_a_users_own_table_trains_a_bundle_with_its_columns_and_classes(own_bundle, own_frame):
    detector = Detector.load(own_bundle)
    manifest = detector.manifest
    assert manifest.classes == ("Benign", "beacon", "guess", "leak")
    assert {"port", "Bytes Out", "gap"} <= set(manifest.mask)
    assert not {"id", "src_ip", "same", ""} & set(manifest.mask)
    assert manifest.scores[pipeline.HELD_OUT]["macro_f1"] > 0.93
    assert (detector.classify(own_frame)["label"] == own_frame["Class"]).mean() > 0.97
    assert sorted(path.suffix for path in own_bundle.iterdir()) == [
        ".html",
        ".json",
        ".json",
        ".md",
        ".onnx",
        ".safetensors",
        ".safetensors",
    ]
    assert str(own_bundle.parent) not in (own_bundle / pipeline.CARD).read_text()


def test_missing_and_zero_get_different_verdicts(own_bundle):
    detector = Detector.load(own_bundle)
    record = detector.manifest.example | {"port": "web", "Bytes Out": 200}
    assert detector.classify([record | {"gap": 0}, record | {"gap": None}])["label"].tolist() == [
        "Benign",
        "beacon",
    ]


def test_evaluate_prints_the_scores_and_writes_a_report(own_bundle, own_csv, greywatch, tmp_path):
    scores = json.loads(greywatch("evaluate", own_bundle, own_csv, "--json", cwd=tmp_path).stdout)
    assert scores["records"] == 1500
    report = json.loads((tmp_path / "evaluation" / "report.json").read_text())
    assert report["runs"][0]["scores"] == {"own.csv": scores}
    text = greywatch("evaluate", own_bundle, own_csv, "--out", tmp_path / "again").stdout
    assert all(word in text for word in ("detection rate", "false alarm rate", "ROC-AUC", "confusion"))
    assert "A record of class beacon" in (tmp_path / "again" / "report.html").read_text()


def test_an_interrupted_run_resumes_to_the_same_bytes(own_examples, tmp_path, monkeypatch):
    monkeypatch.setattr(fitting, "ROUND_STEPS", 10)
    monkeypatch.setattr(fitting, "SAVING_SHARE", np.inf)  # so that every round is saved
    recipe, rounds, masks = replace(QUICK, iterations=3, steps=40), [], []
    run_round, error = fitting.Trainer.run_round, fitness.MaskScorer._error

    def run(folder):
        checkpoints = Checkpoints(tmp_path / folder, own_examples, recipe)
        examples = own_examples.select(select_features(own_examples, recipe, checkpoints).mask)
        network, tables, losses = fitting.fit_network(examples, recipe, "cpu", checkpoints)
        return tables, losses, [value.tolist() for value in network.state_dict().values()]

    def interrupted_once(trainer, report):
        rounds.append(len(trainer.losses))
        if rounds == [0, 1, 2]:
            raise KeyboardInterrupt
        run_round(trainer, report)

    unbroken = run("unbroken")
    monkeypatch.setattr(fitting.Trainer, "run_round", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        run("broken")
    monkeypatch.setattr(fitness.MaskScorer, "_error", lambda *arguments: masks.append(1) or error(*arguments))
    assert run("broken") == unbroken
    assert (rounds, masks) == ([0, 1, 2, 2, 3], [])


def test_held_out_rows_choose_nothing(own_frame, tmp_path):
    def trained(frame, name):
        frame.to_parquet(tmp_path / name)
        manifest = train(tmp_path / name, tmp_path / f"{name}-out", replace(QUICK, steps=5))
        return manifest.encoder, manifest.files

    held = pipeline.held_out(np.unique(own_frame["Class"], return_inverse=True)[1], QUICK.holdout, QUICK.seed)
    changed = own_frame.copy()
    changed.loc[held, ["port", "Bytes Out"]] = ["novel", 1e9]
    assert held.sum() == pytest.approx(450, abs=2)
    assert trained(changed, "changed") == trained(own_frame, "plain")


def test_training_paints_the_images_that_serving_does(own_examples):
    palettes = Palettes(own_examples, torch.full((len(own_examples.labels),), 1 / len(own_examples.labels)))
    painted = palettes(torch.from_numpy(own_examples.codes)).detach().numpy()
    assert (painted == Encoder(palettes.tables()).paint(own_examples.codes)).all()


@pytest.mark.parametrize(
    "changes", [{"selector": Selector.gwo}, {"fitness": Fitness.eq1}, {"fitness": Fitness.eq2}]
)
def test_each_selector_and_fitness_finds_the_telling_columns(own_examples, tmp_path, changes):
    recipe = replace(QUICK, max_features=4, **changes)
    mask = select_features(own_examples, recipe, Checkpoints(tmp_path, own_examples, recipe)).mask
    assert {"port", "Bytes Out", "gap"} <= set(np.array(own_examples.names)[mask])
    assert mask.sum() <= 4


def test_kdd99_rows_train_with_the_papers_mask_and_settings(examples, tmp_path):
    attacks = ("normal.", "neptune.", "satan.", "guess_passwd.", "perl.")
    rows = [record | {"label": attack} for record, attack in zip(examples.values(), attacks, strict=True)]
    pd.DataFrame(rows * 4).to_csv(tmp_path / "kdd", header=False, index=False)
    recipe = Recipe(
        selector=Selector.paper,
        size=Size.wide,
        steps=3,
        batch_size=16,
        learning_rate=0.03,
        crop_and_flip=True,
    )
    manifest = train(tmp_path / "kdd", tmp_path / "out", recipe)
    assert manifest.classes == tuple(examples)
    dropped = {"src_bytes", "dst_bytes", "root_shell", "dst_host_srv_count", "dst_host_diff_srv_rate"}
    assert set(manifest.schema.names) - set(manifest.mask) == dropped


def test_a_teacher_carries_a_short_run_to_the_trees_accuracy(own_csv, tmp_path):
    recipe = replace(QUICK, selector=Selector.none, teacher=True, steps=500)
    assert train(own_csv, tmp_path, recipe).scores[pipeline.HELD_OUT]["accuracy"] > 0.96


def test_a_crop_of_everything_is_one_of_the_four_flips(monkeypatch):
    monkeypatch.setattr(augmentation, "SMALLEST_CROP", 1.0)
    torch.manual_seed(0)
    image = torch.arange(48.0).view(4, 4, 3)
    seen = {
        tuple(out.round().flatten().tolist()) for out in augmentation.crop_and_flip(image.expand(64, 4, 4, 3))
    }
    assert seen == {tuple(image.flip(axes).flatten().tolist()) for axes in ((), (0,), (1,), (0, 1))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.drop(columns="Class"), "no column of labels"),
        (lambda frame: frame.assign(Class="Benign"), "needs 2 to 64 classes"),
        (lambda frame: frame.replace("Benign", "fine"), "--normal-class: one of beacon, fine"),
        (
            lambda frame: frame.assign(Class=frame["Class"].mask(frame.index == 7)),
            'record 7: "class" is empty',
        ),
        (lambda frame: frame.assign(same=["7"] * 1499 + ["seven"]), 'record 1499: "same" is "seven"'),
        (lambda frame: frame[["same", "Class"]], "every column is constant"),
        (lambda frame: frame[:0], "no records"),
    ],
)
def test_a_bad_table_is_named_before_any_long_work(own_frame, tmp_path, change, message):
    change(own_frame).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(GreywatchError, match=message):
        train(tmp_path / "bad.csv", tmp_path / "out", QUICK)
    assert not (tmp_path / "out" / "manifest.json").exists()


def test_a_bundle_knows_its_training_data_as_familiar(own_bundle, own_frame):
    detector = Detector.load(own_bundle)
    familiar = Familiar(detector.manifest.encoder.fields, detector.manifest.familiar)
    labels = own_frame["Class"].map(detector.classes.index).to_numpy()
    trained = own_frame[~pipeline.held_out(labels, Recipe.holdout, Recipe.seed)]
    for frame, share in ((trained, 0), (trained.assign(port="gopher"), 1)):
        (records,) = detector.reader.table(frame)
        assert familiar.unfamiliar(detector.encoder.codes(records.values)).mean() == share
