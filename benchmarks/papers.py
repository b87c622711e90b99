"""Measures what docs/papers.md and docs/accuracy.md say of KDD99, NSL-KDD and UNSW-NB15.

    python benchmarks/papers.py FOLDER [STUDY...] [--seeds 3]

Each run is kept in FOLDER and not made again. All the studies take about an hour on two cores.
This is for reporting: choose recipes with benchmarks/recipes.py.
"""

import argparse
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from public_data import DATA
from recipes import TRAINING, fit_and_score, recipe_of

from greywatch import unsw
from greywatch.bundle import write_atomically
from greywatch.records.reader import RecordReader
from greywatch.records.rules import Rules
from greywatch_training import pipeline
from greywatch_training.examples import fingerprints
from greywatch_training.report.facts import Run
from greywatch_training.report.standings import spread, standings, timings
from greywatch_training.selection.convergence import convergence_curves
from greywatch_training.summaries import text_table
from greywatch_training.tables import read_labelled

UNSW_TEST = DATA / "unsw-nb15" / "testing-set.csv.xz"
CORRECTED = DATA / "kdd99" / "corrected.gz"
RACE_SEEDS = 10


class Study(NamedTuple):
    data: Path
    test: Path | None
    setting: str  # of every recipe
    recipes: tuple[str, ...]
    drop: tuple[str, ...] = ()


# The last leans as VGG16 does.
YARDSTICK = ("", "arch=xgboost", "arch=xgboost,even_odds=true,rare_boost=0.35")
SECOND_PAPER = (
    *(
        f"arch={arch}{features}"
        for features in ("", ",selector=none")
        for arch in ("knn", "bpnn", "elman", "goa-bpnn", "goa-elman")
    ),
    *("arch=elman,order=file", "arch=goa-elman,order=file", "arch=goa-elman,selector=none,order=file"),
    *("arch=xgboost,selector=mi", "arch=xgboost,selector=mi,redundancy=0", "arch=knn,redundancy=0"),
)
SHORT = "selector=paper,steps=2000"
PLAIN_ADAM = "selector=paper,steps=4000,batch_size=16,schedule=constant,weight_decay=0"
TRAINING_CLAIMS = (
    SHORT,
    f"{SHORT},crop_and_flip=true",
    *(f"{PLAIN_ADAM},learning_rate={rate}" for rate in (0.03, 0.001)),
)
UNSW = {
    "official-2": Study(TRAINING["unsw"], UNSW_TEST, "holdout=0,two_classes=true", YARDSTICK + SECOND_PAPER),
    "official-10": Study(TRAINING["unsw"], UNSW_TEST, "holdout=0", (*YARDSTICK, "arch=goa-elman")),
    "random-2": Study(UNSW_TEST, None, "two_classes=true", YARDSTICK + SECOND_PAPER),
}
STUDIES = {
    **UNSW,
    **{
        f"{name}-no-ttl": study._replace(recipes=YARDSTICK, drop=unsw.TTL_FIELDS)
        for name, study in UNSW.items()
    },
    "random-10": Study(UNSW_TEST, None, "", ("", "arch=xgboost", "arch=goa-elman")),
    "nsl-kdd": Study(
        TRAINING["nsl-kdd"],
        DATA / "nsl-kdd" / "KDDTest+.txt.gz",
        "holdout=0",
        ("", "arch=xgboost", "arch=xgboost,rare_boost=0.5,caution=-3"),
    ),
    "kdd99": Study(TRAINING["kdd99"], CORRECTED, "", ("", "arch=xgboost")),
    "kdd99-training": Study(TRAINING["kdd99"], CORRECTED, "", TRAINING_CLAIMS),
}
RACES = {"race-kdd99": (TRAINING["kdd99"], ""), "race-unsw": (TRAINING["unsw"], "holdout=0")}


@cache
def table_of(path):
    return read_labelled([path])


def new_rows(table, task, held):
    """The held-out rows that repeat no training row and no earlier held-out one."""
    names = {field.name: field.categories for field in task.examples.tables if field.categories}
    reader = RecordReader(Rules(task.schema, task.examples.names, names))
    keys = np.concatenate([fingerprints(batch.values.T) for batch in reader.table(table.columns)])
    training_first = np.argsort(held, kind="stable")
    firsts = training_first[np.unique(keys[training_first], return_index=True)[1]]
    return held & np.isin(np.arange(len(held)), firsts)


def measure(study, text, seed):
    table = table_of(study.data)
    recipe = recipe_of(table, f"{study.setting},{text}", seed=seed)
    tests = {"the official test set": table_of(study.test)} if study.test else {}
    task = pipeline.prepare(pipeline.Data(table, tests, drop=study.drop), recipe)
    if recipe.holdout:
        held = pipeline.held_out(table.labels(task.examples.classes), recipe.holdout, seed)
        task.tests["held-out rows without duplicates"] = table.only(new_rows(table, task, held))
    return msgspec.structs.replace(fit_and_score(task, recipe), model=text or "VGG16")


def kept(path, kind, make):
    if not path.exists():
        write_atomically(path, msgspec.json.encode(make()))
    return msgspec.json.decode(path.read_bytes(), type=kind)


def show_study(folder, name, seeds):
    study = STUDIES[name]
    runs = [
        kept(
            folder / f"{name} {text} {seed}.json",
            Run,
            lambda text=text, seed=seed: measure(study, text, seed),
        )
        for seed in range(seeds)
        for text in study.recipes
    ]
    for test, scores in runs[0].scores.items():
        header, body = standings(runs, test)
        classes = list(scores["classes"]) if len(scores["classes"]) > 2 else []
        for row in body:
            own = [run.scores[test] for run in runs if run.method == row[0]]
            row.append(spread([each["kdd_cost"] for each in own], ".4f"))
            row += [spread([each["classes"][c]["f_score"] for each in own], ".2f") for c in classes]
        header += ["KDD cost", *(f"F of {each}" for each in classes)]
        print(f"{name}, on {test}:\n\n{text_table(header, body)}")
    print(text_table(*timings(runs)), flush=True)


def show_race(folder, name):
    def race():
        data, setting = RACES[name]
        recipe = recipe_of(table := table_of(data), setting)
        return convergence_curves(pipeline.prepare(pipeline.Data(table), recipe).examples, recipe, RACE_SEEDS)

    curves = {rival: np.array(runs) for rival, runs in kept(folder / f"{name}.json", dict, race).items()}
    iterations = (5, 10, 20, curves["GWO"].shape[1])
    body = [
        [
            rival,
            *(f"{runs[:, t - 1].mean():.3f} ± {runs[:, t - 1].std(ddof=1):.3f}" for t in iterations),
            str((runs.mean(axis=1) < curves["GWO"].mean(axis=1)).sum()),
        ]
        for rival, runs in curves.items()
    ]
    print(
        text_table([name, *(f"after {t}" for t in iterations), "seeds ahead of GWO on average"], body),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join([*STUDIES, *RACES]))
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.studies or [*STUDIES, *RACES]:
        if name in RACES:
            show_race(options.folder, name)
        else:
            show_study(options.folder, name, options.seeds)


if __name__ == "__main__":
    main()
