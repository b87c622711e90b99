"""Every test here that has a store or an app runs on SQLite and on PostgreSQL."""

import asyncio
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import msgspec
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry
from sqlalchemy import func, select

from greywatch.incidents import Incident, Policy
from greywatch.kdd99 import CLASSES
from greywatch.records.columns import ContextReader
from greywatch.schema import CONTEXT
from greywatch_service.app import create_app
from greywatch_service.bodies import Upload
from greywatch_service.settings import Settings
from greywatch_service.store.retention import Retention
from greywatch_service.store.store import Store
from tests.library.incidents import flows as made
from tests.service.store import postgres


@pytest.fixture(scope="session")
def server():
    with postgres.running() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("server").new_database()


@pytest.fixture
def make_app(url, tmp_path, detector):
    return lambda **settings: create_app(Settings(data_dir=tmp_path, database=url, **settings), [detector])


class Replica:
    """A store that is given made-up verdicts, and its routes."""

    def __init__(self, settings, detector):
        self.detector, self.registry = detector, CollectorRegistry()
        self.store = Store(settings, Policy(allow=settings.allow), self.registry)
        self.database, self.close = self.store.database, self.store.close
        self.retention = Retention(self.database, settings)
        app = FastAPI()
        app.include_router(self.store.router(lambda: detector.attacks))
        self.http = TestClient(app)

    def add(self, flows, key=None, classes=CLASSES):
        batch, verdicts = made.judged(flows, classes)
        upload = Upload(None, ContextReader(CONTEXT, batch.schema).read(batch))
        detector = SimpleNamespace(**vars(self.detector))
        detector.manifest = msgspec.structs.replace(detector.manifest, normal_class=classes[0])
        return asyncio.run(self.store.record(detector, upload, verdicts, key))

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def listed(self, **filters):
        return self.get("/incidents", **{"limit": 1000} | filters)["incidents"]

    def incidents(self):
        return msgspec.convert(self.listed(), list[Incident])

    def mark(self, incident, status):
        return (
            self.http.patch(f"/incidents/{incident['id']}", json={"status": status}).raise_for_status().json()
        )

    def rows(self, table):
        with self.database.reading() as connection:
            return connection.scalar(select(func.count()).select_from(table))

    def age(self, seconds):
        while not self.retention.expire(int(time.time()) + seconds):
            pass


@pytest.fixture
def make_store(url, detector):
    with ExitStack() as stores:
        yield lambda **settings: stores.enter_context(
            closing(Replica(Settings(database=url, **settings), detector))
        )


@pytest.fixture
def store(make_store):
    return make_store()
