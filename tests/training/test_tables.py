import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from greywatch import Detector, unsw
from greywatch.errors import GreywatchError
from greywatch_training import datasets, pipeline
from greywatch_training.packing import packed
from greywatch_training.recipe import Arch, Recipe, recipe_for
from greywatch_training.scores import evaluate
from greywatch_training.tables import read_labelled

TREES = recipe_for({}, arch=Arch.xgboost)


def trained(paths, out, recipe=TREES, **data):
    pipeline.train(pipeline.prepare(pipeline.Data(read_labelled(paths), **data), recipe), out, recipe)
    return Detector.load(out)


@pytest.fixture
def unsw_frame():
    """Made-up rows in the 45-column form, whose `sbytes` tells the class."""
    kinds = np.resize(["Normal", "Backdoor", "Fuzzers"], 90)
    frame = pd.DataFrame(dict.fromkeys(unsw.SCHEMA.names, 1), index=range(90))
    frame = frame.assign(proto="udp", service="-", state="INT", sbytes=np.resize([100, 2000, 40_000], 90))
    return frame.assign(id=range(90), attack_cat=kinds, label=(kinds != "Normal").astype(int))


def test_unsw_trains_its_classes_without_the_columns_that_give_them_away(unsw_frame, tmp_path):
    unsw_frame.to_csv(tmp_path / "unsw.csv", index=False)
    detector = trained([tmp_path / "unsw.csv"], tmp_path / "out")
    assert (detector.classes, detector.manifest.schema) == (("normal", "Backdoor", "Fuzzers"), unsw.SCHEMA)
    assert read_labelled([tmp_path / "unsw.csv"], "label").classes() == ("normal", "attack")
    assert read_labelled([tmp_path / "unsw.csv"]).classes(two=True) == ("normal", "attack")


def test_the_49_column_form_has_the_same_classes_and_its_bundle_reads_both_forms(unsw_frame, tmp_path):
    raw = unsw_frame.assign(srcip="10.0.0.1", sport="0x000b", dstip="10.0.0.2", dsport="-", stime=1, ltime=2)
    raw["attack_cat"] = raw["attack_cat"].map({"Normal": "", "Backdoor": "Backdoors", "Fuzzers": " Fuzzers "})
    raw[list(unsw.RAW_COLUMNS)].to_csv(tmp_path / "raw.csv", header=False, index=False)
    detector = trained([tmp_path / "raw.csv"], tmp_path / "out")
    assert set(unsw.SCHEMA.names) - set(detector.manifest.mask) == {"rate"}
    assert detector.classify(unsw_frame[:3])["label"].tolist() == ["normal", "Backdoor", "Fuzzers"]


def test_swapped_unsw_files_are_noticed(unsw_frame, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(datasets.UNSW_ROWS, "test", 90)
    for name in ("UNSW_NB15_testing-set.csv", "UNSW_NB15_training-set.csv"):
        assert "swapped" not in caplog.text
        unsw_frame.to_csv(tmp_path / name, index=False)
        trained([tmp_path / name], tmp_path / "out")
    assert "it is UNSW-NB15's official testing set" in caplog.text
    assert "swapped" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("file", "name", "rows", "classes"),
    [
        ("unsw-nb15/training-subset-random10pct.csv.xz", "UNSW-NB15", 17_535, 10),
        ("unsw-nb15/raw49-all-classes-4330.csv.xz", "UNSW-NB15", 4330, 10),
        ("nsl-kdd/KDDTrain+_20Percent.txt.gz", "NSL-KDD", 25_192, 5),
        ("nsl-kdd/KDDTest+.arff.gz", "KDD99", 22_544, 2),
    ],
)
def test_the_public_files_are_recognised(public_data, file, name, rows, classes):
    table = read_labelled([public_data / file])
    task = pipeline.prepare(pipeline.Data(table), Recipe(holdout=0))
    assert (table.data_set.name, len(task.examples.rows), len(task.examples.classes)) == (name, rows, classes)


def test_a_data_sets_own_settings_yield_to_the_users_and_are_for_vgg16_alone():
    assert recipe_for(datasets.UNSW.settings).even_odds
    assert not recipe_for(datasets.UNSW.settings, even_odds=False).even_odds
    assert not recipe_for(datasets.UNSW.settings, arch=Arch.knn).even_odds


def test_a_least_number_of_features_lifts_the_default_most_and_not_the_users():
    assert recipe_for({}, min_features=30).max_features == 30
    assert recipe_for(datasets.UNSW.settings, max_features=10).max_features == 10
    with pytest.raises(GreywatchError, match="--min-features 30 is more than --max-features 29"):
        recipe_for({}, min_features=30, max_features=29)


def test_an_attack_is_scored_once_with_or_without_its_dot(detector, examples, tmp_path):
    labels = ["neptune.", "neptune", "neptune", "smurf."]
    pd.DataFrame([examples["DoS"]] * 4).assign(label=labels).to_csv(tmp_path / "both.csv", index=False)
    attacks = evaluate(detector, read_labelled([tmp_path / "both.csv"]))["attacks"]
    assert {name: row["records"] for name, row in attacks.items()} == {"neptune": 3, "smurf": 1}


def test_labels_that_name_no_attack_score_a_bundle_of_many_classes(detector, examples, tmp_path):
    labels = ["normal", "anomaly", "anomaly", "anomaly", "normal"]
    pd.DataFrame(examples.values()).assign(label=labels).to_csv(tmp_path / "two.csv", index=False)
    assert evaluate(detector, read_labelled([tmp_path / "two.csv"]))["confusion"] == [[1, 1], [0, 3]]


def test_files_of_cicids2017s_shape_train_and_serve_with_infinity_as_missing(tmp_path):
    header = "Flow ID, Source IP, Destination Port, Timestamp,Flow Bytes/s,"
    header += " Fwd Header Length, Fwd Header Length, Label\n"
    rows = [("BENIGN", "12.5"), ("DDoS", "Infinity"), ("DDoS", "NaN"), ("Bot", "900000")] * 20
    lines = [
        f"f{n},10.0.0.{n % 3},80,7/7/2017 3:30,{rate},40,40,{name}\n" for n, (name, rate) in enumerate(rows)
    ]
    paths = [tmp_path / "monday.csv", tmp_path / "friday.csv"]
    paths[0].write_text(header + "".join(lines[:40]) + header + "".join(lines[40:60]))
    paths[1].write_text(header + "".join(lines[60:]))
    detector = trained(paths, tmp_path / "out")
    assert detector.manifest.schema.names == ("Flow Bytes/s", "Fwd Header Length")
    records = pd.DataFrame({"Flow Bytes/s": [12.5, np.inf, np.nan], " Fwd Header Length": [np.inf, 40, 40]})
    assert detector.classify(records)["label"].tolist() == ["BENIGN", "DDoS", "DDoS"]


def test_addresses_and_dates_are_left_out_under_any_name(own_frame, tmp_path):
    given = own_frame.assign(peer="192.0.2.7", nic="02:00:5e:10:00:01", day="2017-07-03 09:00", site="lab")
    given.assign(ts="last Monday").to_csv(tmp_path / "own.csv", index=False)
    candidates = trained([tmp_path / "own.csv"], tmp_path / "out", drop=["Noise_0"]).manifest.mask
    assert {"peer", "nic", "day", "site", "noise 0"} & set(candidates) == {"site"}


def test_a_bad_record_is_named_by_its_own_file_and_line(own_frame, tmp_path):
    own_frame.to_csv(tmp_path / "first.csv", index=False)
    own_frame.assign(same=["7", "seven"] + ["7"] * 1498).to_csv(tmp_path / "second.csv", index=False)
    with pytest.raises(GreywatchError, match=r'second\.csv: line 3, record 1: "same" is "seven"'):
        trained([tmp_path / "first.csv", tmp_path / "second.csv"], tmp_path / "out")


@pytest.mark.parametrize(("label", "problem"), [("", "is empty"), ("teleport", "is 'teleport'")])
def test_a_bad_label_is_named_by_its_line(detector, examples, tmp_path, label, problem):
    frame = pd.DataFrame([examples["DoS"]] * 2).assign(label=["smurf", label])
    (tmp_path / "spaced.csv").write_text(frame.to_csv(index=False, lineterminator="\n\n"))
    frame.to_json(tmp_path / "lines.json", orient="records", lines=True)
    for name, line in (("spaced.csv", 5), ("lines.json", 2)):
        with pytest.raises(GreywatchError, match=f'{name}: line {line}, record 1: "label" {problem}'):
            evaluate(detector, read_labelled([tmp_path / name]))


@pytest.mark.parametrize("where", ["table", "tests"])
def test_an_unknown_attack_is_named_before_any_work(examples, tmp_path, where):
    for name, labels in (("good", ["normal.", "neptune."]), ("bad", ["normal.", "neptune.", "teleport."])):
        pd.DataFrame([examples["DoS"] | {"label": each} for each in labels]).to_csv(
            tmp_path / name, index=False
        )
    good, bad = (read_labelled([tmp_path / name]) for name in ("good", "bad"))
    with pytest.raises(GreywatchError, match="teleport"):
        pipeline.prepare(pipeline.Data(bad) if where == "table" else pipeline.Data(good, {"bad": bad}), TREES)


@pytest.mark.parametrize("arch", Arch)
def test_a_class_of_one_row_and_a_constant_column_train(own_frame, tmp_path, arch):
    own_frame[:200].assign(Class=["rare", *own_frame["Class"][1:200]]).to_csv(
        tmp_path / "own.csv", index=False
    )
    recipe = recipe_for({}, arch=arch, steps=5, hops=2, wolves=3, iterations=1)
    detector = trained([tmp_path / "own.csv"], tmp_path / "out", recipe)
    assert "rare" in detector.classes
    assert np.isfinite(detector.classify(own_frame[:200])["confidence"]).all()


def test_packing_keeps_every_value_and_the_spelling_of_names():
    many = [str(number / 4) for number in range(20_000)]
    few = ["007", "1.0"] * 10_000
    first = pa.record_batch({"number": many, "name": few, "late text": many, "gaps": ["?"] * 20_000})
    second = pa.record_batch(
        {"number": few, "name": ["x", None] * 10_000, "late text": ["x"] * 20_000, "gaps": many}
    )
    table = packed([first, first[:0], second]).slice(19_999, 3).to_pydict()
    assert table == {
        "number": [4999.75, 7, 1],
        "name": ["1.0", "x", None],
        "late text": ["4999.75", "x", "x"],
        "gaps": [None, 0, 0.25],
    }
