import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from greywatch.kdd99 import CLASSES
from greywatch_training.scores import calibration, roc_auc, score
from greywatch_training.summaries import describe_scores
from greywatch_training.tables import read_labelled


def scored(confusion, classes):
    truth, verdicts = np.divmod(np.repeat(np.arange(len(classes) ** 2), np.ravel(confusion)), len(classes))
    return score(truth, verdicts, classes, classes[0])


def test_a_worked_example():
    scores = scored([[8, 2, 0], [1, 3, 1], [1, 0, 4]], ("normal", "DoS", "R2L"))
    assert (scores["detection_rate"], scores["false_alarm_rate"], scores["accuracy"]) == (0.8, 0.2, 0.75)
    assert scores["classes"]["DoS"] == pytest.approx(
        {"records": 5, "detection_rate": 0.6, "false_alarm_rate": 0.2, "precision": 0.6, "f_score": 0.6}
    )
    assert scores["macro_f1"] == pytest.approx((0.8 + 0.6 + 0.8) / 3)
    assert scores["kdd_cost"] == pytest.approx((2 * 2 + 2 + 2 + 4) / 20)


def test_other_classes_have_no_kdd_cost_and_their_names_stay_text():
    scores = scored([[1, 0], [0, 0]], ("ok", "<b>\x1b|x"))
    assert (scores["kdd_cost"], scores["detection_rate"], scores["macro_f1"]) == (None, None, 1)
    assert r"\<b\>?\|x" in describe_scores(scores)


def test_roc_auc_is_scikit_learns_with_ties():
    rng = np.random.default_rng(0)
    is_attack = rng.random(500) < 0.3
    suspicion = (rng.normal(size=500) + is_attack).round(1)
    assert roc_auc(is_attack, suspicion) == pytest.approx(roc_auc_score(is_attack, suspicion))
    assert roc_auc(np.ones(3, bool), np.arange(3.0)) is None


def test_calibration_sets_confidence_beside_accuracy():
    found = calibration(np.array([0.55, 0.55, 1, 1], np.float32), np.array([True, False, True, True]))
    assert found["error"] == pytest.approx(0.1 / 4)
    assert [(row["records"], row["accuracy"]) for row in found["bins"]] == [(2, 0.5), (2, 1)]


def test_the_official_test_set_has_its_published_class_sizes(public_data):
    labels = read_labelled([public_data / "kdd99" / "corrected.gz"]).labels(CLASSES)
    assert np.bincount(labels).tolist() == [60_593, 229_853, 4_166, 16_189, 228]
