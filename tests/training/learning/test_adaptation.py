import json
import re
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow.compute as pc
import pytest
from safetensors.torch import load
from typer.testing import CliRunner

from greywatch import Detector, errors
from greywatch.bundle import load_bundle, save_bundle
from greywatch.cli.commands import app
from greywatch.drift import Familiar
from greywatch.errors import GreywatchError
from greywatch.incidents import find_incidents
from greywatch_sensor.meter import Meter
from greywatch_training import pipeline
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.learning import adaptation, blindness, rehearsal
from greywatch_training.learning.adaptation import Lesson, learn
from greywatch_training.learning.comparison import Change, Comparison, Detection
from greywatch_training.network.fitting import fit_network
from greywatch_training.recipe import Recipe, Selector
from greywatch_training.tables import labelled
from greywatch_training.traffic.dataset import generate, metered

SCENES = 120


@pytest.fixture(scope="module")
def generated():
    """One set of scenes serves the whole module, since making them is most of the work."""
    return generate(range(SCENES), seed=0), generate(range(SCENES, SCENES * 3 // 2), seed=0)


@pytest.fixture(scope="module", autouse=True)
def shared_scenes(generated):
    def scenes(numbers, seed):
        table = generated[numbers.start != rehearsal.FIRST_REHEARSED]
        return labelled(table, [{"file": "scenes", "rows": len(table), "sha256": None}])

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rehearsal, "labelled_scenes", scenes)
        yield


@pytest.fixture(scope="module")
def mistaken(generated, tmp_path_factory):
    """A bundle that was taught that browsing is an attack, and that finds all traffic unfamiliar."""
    table = generated[0]
    labels = pc.if_else(pc.equal(table["family"], "browsing"), "R2L", table["label"])
    table = labelled(table.drop_columns("label").append_column("label", labels), [])
    out = tmp_path_factory.mktemp("bundles") / "mistaken"
    recipe = Recipe(holdout=0, selector=Selector.none, steps=500, variant_weight=0)
    pipeline.train(pipeline.prepare(pipeline.Data(table), recipe), out, recipe)
    bundle = load_bundle(out)
    manifest = msgspec.structs.replace(
        bundle.manifest, familiar=Familiar(bundle.manifest.encoder.fields).stored()
    )
    save_bundle(out, manifest, {part: bundle.read(part) for part in manifest.files})
    return out


@pytest.fixture(scope="module")
def lesson(mistaken):
    return Lesson(model=str(mistaken), scenes=SCENES, steps=500, device="cpu")


def incidents_of(capture, model):
    return find_incidents(metered(capture, Meter()), Detector.load(model, "cpu"))


@pytest.fixture(scope="module")
def learnt(capture, mistaken, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundles") / "office"
    false = [incident.id for incident in incidents_of(capture, mistaken) if incident.label == "R2L"]
    arguments = ["learn", capture, "--out", out, "--model", mistaken, "--steps", 500]
    arguments += [word for name in false for word in ("--false", name)]
    with pytest.MonkeyPatch.context() as patch:  # a half-trained network's scores move with any training
        patch.setattr(blindness, "CLASS_LOSS", 0.25)
        patch.setattr(blindness, "FAMILY_LOSS", 0.6)
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return out, result.stdout, false


def test_false_incidents_are_unlearnt_and_the_attack_among_them_is_still_found(learnt, capture):
    out, printed, false = learnt
    assert false and all(name in printed for name in false)
    assert re.search(r"Left out as attacks.*\n.* Probe +203\.0\.113\.9 tried", printed)
    after = incidents_of(capture, out)
    assert ("Probe", "203.0.113.9") in [(incident.label, incident.source) for incident in after]
    assert len(after) - 1 <= len(false) // 4


def test_the_comparison_is_printed_and_kept_with_the_bundle(learnt):
    out, printed, _ = learnt
    comparison = msgspec.convert(json.loads((out / "report.json").read_text())["comparison"], Comparison)
    assert comparison.false_incidents.before == comparison.false_incidents.records > 0
    assert comparison.false_incidents.after < 0.1 * comparison.false_incidents.records
    assert comparison.unfamiliar.after < comparison.unfamiliar.before / 2
    for text in (printed, (out / pipeline.CARD).read_text()):
        assert re.search(rf"syn_scan +\| +{comparison.families['syn_scan'].records:,} ", text)


def test_the_bundle_names_no_local_path_and_no_host(learnt, capture, mistaken):
    content = b"".join(path.read_bytes() for path in learnt[0].iterdir())
    for private in (capture.parent.name, mistaken.parent.name, learnt[0].parent.name, "203.0.113.9"):
        assert private.encode() not in content
    assert capture.name.encode() in content


def test_a_real_attack_called_false_is_refused_and_nothing_is_written(capture, lesson, tmp_path):
    with pytest.raises(blindness.BlindError, match=r"just like \w+ \(\w+_scan\)"):
        learn([capture], tmp_path / "out", replace(lesson, false=["all"]), print)
    assert not list(tmp_path.iterdir())


def test_a_bundle_that_lost_a_class_is_refused_and_the_old_one_stays(capture, lesson, learnt, monkeypatch):
    mix = rehearsal.mix

    def without_probes(detector, scenes, *own):
        labels = np.where(scenes.labels == detector.classes.index("Probe"), 0, scenes.labels)
        labels[np.argmax(scenes.labels != labels)] = detector.classes.index("Probe")
        return mix(detector, scenes._replace(labels=labels), *own)

    monkeypatch.setattr(adaptation.rehearsal, "mix", without_probes)
    before = load_bundle(learnt[0]).manifest
    with pytest.raises(blindness.BlindError, match=r"detection falling for .*Probe from"):
        learn([capture], learnt[0], replace(lesson, model=str(learnt[0]), steps=200), print)
    assert load_bundle(learnt[0]).manifest == before


def test_half_a_family_lost_is_blindness_and_two_lost_episodes_are_not():
    rows = np.arange(10_000)

    def check(found_after):
        worm = Detection.of([rows >= 0, found_after], among=rows % 1000 < 80)  # ten episodes
        blindness.check_detection(Comparison(Change(), Change(), Change(), Change(), {}, {"worm": worm}))

    check(rows >= 2000)
    with pytest.raises(blindness.BlindError, match=r"for worm from 100\.0% to 50\.0%\."):
        check(rows >= 5000)


def test_tuning_starts_from_the_bundle_and_one_seed_gives_one_result(mistaken, tmp_path):
    detector, start = Detector.load(mistaken, "cpu"), load_bundle(mistaken)
    scenes = rehearsal.make_scenes(detector, rehearsal.FIRST_UNSEEN, SCENES, 0)
    examples = rehearsal.mix(detector, scenes, scenes.codes[:10], [])
    biases = []
    for run, (seed, rate) in enumerate([(0, 1e-3), (0, 1e-3), (1, 1e-3), (0, 1e-9)]):
        recipe = Recipe(seed=seed, steps=5, learning_rate=rate)
        fitted = fit_network(
            examples, recipe, "cpu", Checkpoints(tmp_path / str(run), examples, recipe), start
        )
        biases.append(fitted.network.classifier[-1].bias.tolist())
    assert fitted.encoder == start.manifest.encoder
    assert biases[0] == biases[1] != biases[2]
    assert biases[3] == pytest.approx(load(start.read("weights"))["classifier.6.bias"].tolist(), abs=1e-5)


def test_a_model_of_other_records_and_an_unwritable_folder_are_errors(capture, lesson, tmp_path):
    with pytest.raises(GreywatchError, match='"kdd99" cannot learn a network'):
        learn([capture], tmp_path / "out", replace(lesson, model="kdd99"), print)
    with pytest.raises(GreywatchError, match="cannot write to"):
        learn([capture], capture / "out", lesson, print)


def test_without_the_train_extra_the_error_names_it(capture, tmp_path, monkeypatch):
    monkeypatch.setitem(errors.EXTRAS, "train", ("an_absent_module",))
    with pytest.raises(GreywatchError, match='Learning needs the "train" extra'):
        CliRunner().invoke(app, ["learn", str(capture), "--out", str(tmp_path)], catch_exceptions=False)
