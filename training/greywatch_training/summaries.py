"""Scores and bundles as text. It is Markdown, aligned so that it reads as well in a terminal."""

import re

from greywatch.bundle import RECURRENT, Manifest
from greywatch_training.scores import Scores

RATES = {
    "detection_rate": "detection rate",
    "false_alarm_rate": "false alarm rate",
    "precision": "precision",
}
NAMES = {
    "vgg16": "VGG16",
    "knn": "KNN",
    "bpnn": "BPNN",
    "elman": "Elman",
    "goa-bpnn": "GOA-BPNN",
    "goa-elman": "GOA-Elman",
    "xgboost": "XGBoost",
}
CAVEATS = {
    "kdd99": "The schema is that of KDD Cup 1999 (UCI KDD Archive, from MIT Lincoln Laboratory's DARPA 1998\n"
    "captures). That traffic predates today's, on which a model trained on it raises many false alarms.",
    "live": "It knows scans, floods and guessing by their shape. It has no signatures, and sees U2R only in\n"
    "cleartext shells. Scores on generated scenes count records, sampled to favour the hard ones.",
    "unsw-nb15": "UNSW-NB15 (Moustafa and Slay, 2015) is free for academic research; commercial use needs\n"
    "its authors' agreement. Its TTL fields nearly give the answer away, and would not on another network.",
}
MARKUP = re.compile(r"[\\`*<>\[\]|&]")


def describe_scores(scores: Scores) -> str:
    classes = scores["classes"]
    overall = [["records", f"{scores['records']:,}"]]
    overall += [[title, percent(scores[key])] for key, title in {"accuracy": "accuracy", **RATES}.items()]
    overall.append(["macro-F1", decimal(scores["macro_f1"])])
    for key, title in {"roc_auc": "ROC-AUC", "kdd_cost": "KDD cost a record"}.items():
        if scores.get(key) is not None:
            overall.append([title, decimal(scores[key])])
    for order, accuracy in scores.get("accuracy_by_order", {}).items():
        overall.append([f"accuracy in {order} order", percent(accuracy)])
    by_class = [
        [name, f"{row['records']:,}", *(percent(row[key]) for key in RATES), decimal(row["f_score"])]
        for name, row in classes.items()
    ]
    confusion = [
        [name, *(f"{n:,}" for n in row)] for name, row in zip(classes, scores["confusion"], strict=True)
    ]
    return "\n".join(
        (
            text_table(["overall", ""], overall),
            text_table(["class", "records", *RATES.values(), "F-score"], by_class),
            text_table(["confusion: truth by row", *classes], confusion),
        )
    )


def cautions(manifest: Manifest) -> list[str]:
    """What whoever uses a bundle, or passes it on, should know."""
    notes = [CAVEATS[manifest.schema.name]] if manifest.schema.name in CAVEATS else []
    if held := manifest.training_rows_held:
        notes.append(
            f"A KNN bundle holds its training data: {held:,} distinct records with their classes,\n"
            "rounded to 255 levels a field. Share it only where you may share that data."
        )
    if manifest.kind in RECURRENT:
        notes.append(
            "An Elman network's verdict depends on the records before it in the same request or file."
        )
    return notes


def model_card(manifest: Manifest, command: str) -> str:
    model, side = f"A model of kind {NAMES[manifest.kind]}", manifest.encoder.side
    if shape := manifest.architecture:
        channels = ", ".join(map(str, shape.widths))
        model = f"A {shape.size} VGG16 (channels {channels}; dense {shape.dense}) on {side}x{side} RGB images"
    sources = [
        [source["file"], f"{source['rows']:,}", source["sha256"] or "-"] for source in manifest.training_data
    ]
    parts = [
        "# Model card\n",
        f"{model}. It labels `{manifest.schema.name}` records as "
        f"{_plain(', '.join(manifest.classes))}. `manifest.json` holds the whole recipe.\n",
        *(f"{note}\n" for note in cautions(manifest)),
        f"## Features\n\n{len(manifest.mask)} of {len(manifest.schema.fields)}, by selector "
        f"`{manifest.recipe['selector']}`: {_plain(', '.join(manifest.mask))}.\n",
        f"## Training data\n\n{text_table(['file', 'records', 'SHA-256'], sources)}",
        f"## Rebuild\n\n    {' '.join(command.splitlines())}\n",
        *(
            f"## Scores on {_plain(name)}\n\n{describe_scores(scores)}"
            for name, scores in manifest.scores.items()
        ),
    ]
    return "\n".join(parts)


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.3%}"


def decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"


def _plain(text: str) -> str:
    """Names come from users' files, and must not become markup or terminal codes."""
    return MARKUP.sub(r"\\\g<0>", "".join(c if c.isprintable() else "?" for c in text))


def text_table(header: list[str], body: list[list[str]]) -> str:
    rows = [[_plain(cell) for cell in row] for row in (header, *body)]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)] for row in rows)
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
