"""Compares recipes on a training file alone. No test set is read.

    python benchmarks/recipes.py kdd99 "" variant_weight=0 arch=xgboost

Each further argument is a recipe: the data set's defaults with these changes, joined by commas.
Known attacks: three-fold cross-validation, pooled, so that every rare row is scored.
Unseen attacks, on KDD's files: whole attack types are left out of training, with a third of the normal rows
in unbroken runs. Their detection and cost are means over the types.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
from public_data import DATA
from sklearn.model_selection import StratifiedKFold

from greywatch_training import pipeline
from greywatch_training.checkpoints import Checkpoints
from greywatch_training.recipe import Recipe, recipe_for
from greywatch_training.scores import score
from greywatch_training.selection.selectors import select_features
from greywatch_training.tables import read_labelled

TRAINING = {
    "kdd99": DATA / "kdd99" / "kddcup.data_10_percent.gz",
    "nsl-kdd": DATA / "nsl-kdd" / "KDDTrain+_20Percent.txt.gz",
    "unsw": DATA / "unsw-nb15" / "training-subset-random10pct.csv.xz",
}
SEED = 100
LEFT_OUT = (
    "back land ipsweep guess_passwd phf perl",
    "smurf teardrop portsweep warezmaster ftp_write loadmodule",
    "pod satan nmap warezclient imap multihop spy rootkit",
)


def recipe_of(table, text, **changes):
    given = dict(change.split("=") for change in text.split(",") if change)
    typed = msgspec.convert(given, Recipe, strict=False)
    return recipe_for(table.settings, **{name: getattr(typed, name) for name in given} | changes)


def fit_and_score(task, recipe):
    with tempfile.TemporaryDirectory() as folder:
        checkpoints = Checkpoints(Path(folder), task.examples, recipe)
        selection = select_features(task.examples, recipe, checkpoints)
        return pipeline.fit_and_score(task, selection, recipe, "cpu", checkpoints).run


def scores_of(table, training, tests, recipe):
    """`training` and each of `tests` pick rows of the table."""
    data = pipeline.Data(table.only(training), {name: table.only(rows) for name, rows in tests.items()})
    return fit_and_score(pipeline.prepare(data, recipe), recipe).scores


def known_attacks(table, recipe):
    classes = table.classes(two=recipe.two_classes)
    labels, folds = table.labels(classes), []
    for _, rows in StratifiedKFold(3, shuffle=True, random_state=SEED).split(labels, labels):
        held = np.isin(np.arange(len(labels)), rows)
        folds.append(scores_of(table, ~held, {"held": held}, recipe)["held"])
    confusion = np.sum([fold["confusion"] for fold in folds], axis=0)
    pooled = score(
        *np.divmod(np.arange(confusion.size).repeat(confusion.ravel()), len(classes)), classes, classes[0]
    )
    form = "accuracy {accuracy:.3%}, detection {detection_rate:.3%}, false alarms {false_alarm_rate:.3%}, "
    return (
        form.format(**pooled)
        + f"macro-F1 {pooled['macro_f1']:.3f}, ROC-AUC {np.mean([f['roc_auc'] for f in folds]):.4f}"
    )


def unseen_attacks(table, recipe):
    attacks = np.array([name.rstrip(".") for name in table.label_names])[table.label_places]
    runs = np.array_split(np.flatnonzero(attacks == "normal"), 2 * len(LEFT_OUT))
    by_type, false_alarms = [], []
    for fold, names in enumerate(map(str.split, LEFT_OUT)):
        normal = np.isin(np.arange(len(attacks)), np.concatenate(runs[fold :: len(LEFT_OUT)]))
        tests = {name: attacks == name for name in names if name in attacks} | {"normal": normal}
        scores = scores_of(table, ~np.isin(attacks, names) & ~normal, tests, recipe)
        false_alarms.append(scores.pop("normal")["false_alarm_rate"])
        by_type += scores.values()
    detection, cost = (np.mean([scores[key] for scores in by_type]) for key in ("detection_rate", "kdd_cost"))
    return f"detection {detection:.0%}, cost {cost:.2f}, false alarms {np.mean(false_alarms):.2%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", choices=TRAINING)
    parser.add_argument("recipes", nargs="+")
    options = parser.parse_args()
    table = read_labelled([TRAINING[options.data]])
    for text in options.recipes:
        recipe = replace(recipe_of(table, text), seed=SEED, holdout=0)
        print(f"{text or 'defaults'}\n  known:  {known_attacks(table, recipe)}", flush=True)
        if options.data != "unsw":
            print(f"  unseen: {unseen_attacks(table, recipe)}", flush=True)


if __name__ == "__main__":
    main()
