import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

from greywatch.detector import save_png
from greywatch.errors import RecordError
from greywatch.kdd99 import SCHEMA


def test_it_tells_the_five_classes_apart(detector, examples):
    frame = pd.DataFrame(examples.values(), index=list(examples))
    verdicts = detector.classify(frame)
    assert list(verdicts.columns) == ["label", "confidence"]
    assert verdicts["label"].to_dict() == {name: name for name in examples}


def test_frames_tables_and_dicts_agree(detector, examples):
    records = list(examples.values())
    expected = detector.classify(pd.DataFrame(records), probabilities=True)
    for data in (records, pa.Table.from_pylist(records), pd.DataFrame(records).convert_dtypes()):
        pd.testing.assert_frame_equal(detector.classify(data, probabilities=True), expected)
    assert detector.classify(records[1])["label"].tolist() == ["DoS"]
    np.testing.assert_allclose(expected.filter(like="p_").sum(axis=1), 1, atol=1e-5)


def test_no_records_give_no_verdicts(detector):
    assert len(detector.classify(pd.DataFrame(columns=SCHEMA.names))) == 0
    assert len(detector.classify([])) == 0


@pytest.mark.parametrize("value", [np.nan, np.inf, -1, "many", None, [1]])
def test_a_bad_cell_of_a_frame_is_named(detector, examples, value):
    records = [examples["normal"]] * 20_000 + [examples["normal"] | {"src_bytes": value}]
    with pytest.raises(RecordError, match='record 20000: "src_bytes" is'):
        detector.classify(pd.DataFrame(records))


def test_identical_images_are_computed_once(detector, examples, monkeypatch):
    seen, run = [], detector.runtime.run
    monkeypatch.setattr(detector.runtime, "run", lambda images: seen.append(len(images)) or run(images))
    assert detector.classify(list(examples.values()) * 100)["label"].tolist() == list(examples) * 100
    assert seen == [5]


def test_a_png_shows_the_image_the_network_sees(detector, examples, tmp_path):
    (image,) = detector.images(examples["DoS"])
    save_png(image, tmp_path / "dos.png")
    with Image.open(tmp_path / "dos.png") as png:
        assert png.mode == "RGB"
        assert (np.asarray(png.resize(image.shape[:2], Image.Resampling.NEAREST)) == image).all()


def test_changing_an_answer_changes_neither_its_input_nor_the_next_answer(detector, examples):
    frame = pd.DataFrame(examples.values())
    first = detector.classify(frame)
    first.columns.name = first.index.name = "changed"
    first.loc[0, "confidence"] = -1
    first["extra"] = 1
    second = detector.classify(frame)
    assert (second.columns.name, frame.index.name, list(second)) == (None, None, ["label", "confidence"])
    assert second["label"].tolist() == list(examples)
    assert second["confidence"].min() > 0
