"""What an engineer would build instead: FastAPI, a pydantic model per record, and default XGBoost."""

import os
from operator import attrgetter
from pathlib import Path

import numpy as np
from fastapi import FastAPI
from fastapi.responses import JSONResponse, PlainTextResponse
from peer import CATEGORIES, Peer
from prometheus_client import Counter, generate_latest
from pydantic import Field, create_model

from greywatch.kdd99 import CLASSES, SCHEMA

TYPES = {"category": str, "number": float, "integer": int, "boolean": int}
Record = create_model(
    "Record",
    **{field.name: (TYPES[field.kind], Field(ge=field.low, le=field.high)) for field in SCHEMA.fields},
)


def create_app():
    peer = Peer(Path(os.environ["PEER_FOLDER"]))
    booster, codes = peer.booster, peer.codes
    booster.set_param("nthread", 1)
    coded = [(SCHEMA.names.index(name), codes[name]) for name in CATEGORIES]
    fields = attrgetter(*SCHEMA.names)
    alerts = Counter("alerts", "Records judged an attack.", ["label"])
    app = FastAPI()

    # Predicts on the event loop and skips response validation: on one core, the quickest way to write this.
    @app.post("/classify")
    async def classify(records: list[Record]):
        rows = [list(fields(record)) for record in records]
        for row in rows:
            for place, table in coded:
                row[place] = table.get(row[place], -1)
        probabilities = booster.inplace_predict(np.array(rows, np.float32))
        labels = probabilities.argmax(axis=1)
        for label, count in enumerate(np.bincount(labels).tolist()):
            if label and count:
                alerts.labels(CLASSES[label]).inc(count)
        verdicts = zip(labels.tolist(), probabilities.max(axis=1).tolist(), strict=True)
        return JSONResponse(
            {"results": [{"label": CLASSES[label], "confidence": p} for label, p in verdicts]}
        )

    @app.get("/readyz")
    async def ready():
        return {"status": "ready"}

    @app.get("/metrics")
    def metrics():
        return PlainTextResponse(generate_latest())

    return app
