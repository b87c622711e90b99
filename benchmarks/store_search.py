"""Times the first page of GET /incidents, with each filter, over a million stored incidents.

    python benchmarks/store_search.py [--database URL] [--incidents 1000000]

A --database must be an empty one. The incidents are made in SQL, over 90 days and 20 sensors. Most are
inbound scans, the older ones mostly closed, and one sensor was retired after the first week. One in 16 has
many targets. Their documents are filler of a usual size, 2 GB in all. Each time is that of a whole
request, in this process.
"""

import argparse
import gc
import itertools
import statistics
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

from fastapi import FastAPI
from fastapi.testclient import TestClient
from sqlalchemy import create_engine, text

from greywatch.incidents.addresses import span_of
from greywatch_service.settings import Settings
from greywatch_service.store import routes, tables
from greywatch_service.store.database import Database
from greywatch_service.store.scoped import put

START, SECONDS = 1_700_000_000, 90 * 86400
SENSORS, STATUSES = 20, ("open", "acknowledged", "closed", "false")

# Of 1,000 incidents: how many are of each sort.
SORTS = {
    ("Probe", "low", "inbound"): 850,
    ("R2L", "medium", "inbound"): 90,
    ("DoS", "high", "inbound"): 30,
    ("Probe", "high", "outbound"): 20,
    ("R2L", "high", "internal"): 9,
    ("U2R", "critical", "internal"): 1,
}
OUTSIDERS, INSIDERS = 50_021, 1009  # addresses; prime, so that all are drawn


def day(number):
    return datetime.fromtimestamp(START + number * 86400, UTC).isoformat()


SEARCHES = {
    "no filter": {},
    "common class": {"label": "Probe"},
    "rare class": {"label": "U2R"},
    "severity": {"severity": ["high", "critical"]},
    "direction": {"direction": "outbound"},
    "open": {"status": "open"},
    "closed: common, but none is recent": {"status": "closed"},
    "false: rare and old": {"status": "false"},
    "model": {"model": "live"},
    "sensor": {"sensor": "sensor-3"},
    "retired sensor": {"sensor": "sensor-0"},
    "one source": {"source": "10.0.1.1"},
    "source network, wide": {"source": "0.0.0.0/1"},
    "source network, narrow": {"source": "10.0.1.0/24"},
    "unknown source": {"source": "2001:db8::1"},
    "one target": {"target": "10.0.2.7"},
    "target network": {"target": "10.0.0.0/8"},
    "one day": {"since": day(10), "until": day(11)},
    "rare class, open, one sensor": {"label": "U2R", "status": "open", "sensor": "sensor-3"},
    "two common ones that never meet": {"label": "Probe", "severity": "medium"},
    "networks that never meet a direction": {"source": "10.0.0.0/8", "direction": "inbound"},
    "two networks that seldom meet": {"source": "10.0.0.0/8", "target": "10.0.2.0/24"},
    "two wide networks that never meet": {"source": "128.0.0.0/1", "target": "128.0.0.0/1"},
    "one source, all of home": {"source": "10.0.1.1", "target": "10.0.0.0/8"},
    "one source, any IPv4 target": {"source": "10.0.2.7", "target": "0.0.0.0/0"},
    "closed, in a target network": {"status": "closed", "target": "10.0.2.0/24"},
    "closed, in all of home": {"status": "closed", "target": "10.0.0.0/8"},
    "closed, from half the internet": {"status": "closed", "source": "128.0.0.0/1"},
    "all at once": {"label": "R2L", "severity": "high", "direction": "internal", "status": "closed"}
    | {"source": "10.0.0.0/16", "target": "10.0.0.0/16", "model": "live", "since": day(5), "until": day(80)},
}

# n numbers the incidents in order of time. Multiplying by a large odd number shuffles them.
FILL = """
WITH RECURSIVE numbers(n) AS (
    SELECT CAST(0 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :count
), drawn AS (
    SELECT n, n * 2654435761 % 4294967291 AS lot,
        CASE WHEN n < :count / 13 THEN n % 20 ELSE 1 + n % 19 END AS sensor,
        CASE WHEN n > :count * 0.9 THEN n % 11 / 10 WHEN n % 997 = 0 THEN 3 ELSE 2 END AS status
    FROM numbers
)
INSERT INTO incidents (id, first_seen, kind, source, target, status, severity_rank, announced_rank, received,
    group_key, pictures, document)
SELECT {name}, (:start + n * :seconds / :count) * 1000000, kinds.id, source.address,
    CASE WHEN n % 16 > 0 THEN target.address END,
    kinds.status, 1, 1, :now, source.address, source.address, :document
FROM drawn
JOIN sorts ON sorts.lot = drawn.lot % 1000
JOIN kinds ON kinds.id = (sorts.sort * 20 + drawn.sensor) * 4 + drawn.status
JOIN addresses AS source
    ON source.number = CASE WHEN from_home THEN -1 - n % {inside} ELSE drawn.lot % {outside} END
JOIN addresses AS target
    ON target.number = CASE WHEN to_home THEN -1 - drawn.lot % {inside} ELSE n % {outside} END
"""
SWEEPS = """
INSERT INTO parties (incident, side, address)
SELECT id, 'target', address FROM incidents
JOIN addresses ON number BETWEEN -16 - first_seen % 991 AND -1 - first_seen % 991
WHERE target IS NULL
"""
NAMES = {"sqlite": "printf('%016x', n)", "postgresql": "lpad(to_hex(n), 16, '0')"}
BYTES = {"sqlite": "BLOB", "postgresql": "BYTEA"}


def fill(connection, count):
    dialect = connection.dialect.name
    kinds = [
        {"model": "live", "sensor": f"sensor-{sensor}", "status": status}
        | dict(zip(("label", "severity", "direction"), sort, strict=True))
        for sort, sensor, status in itertools.product(SORTS, range(SENSORS), STATUSES)
    ]
    put(connection, tables.kinds, [kind | {"id": number} for number, kind in enumerate(kinds)])

    sorts = [(number, sort[2]) for number, sort in enumerate(SORTS) for _ in range(SORTS[sort])]
    lots = [(lot, sort, way != "inbound", way != "outbound") for lot, (sort, way) in enumerate(sorts)]
    hosts = [(-1 - n, f"10.0.{n // 256}.{n % 256}") for n in range(INSIDERS)]
    hosts += [(n, f"{11 + n % 210}.{n // 210}.7.7") for n in range(OUTSIDERS)]
    for table, columns, rows in (
        ("sorts", "lot INTEGER PRIMARY KEY, sort INTEGER, from_home BOOLEAN, to_home BOOLEAN", lots),
        (
            "addresses",
            f"number INTEGER PRIMARY KEY, address {BYTES[dialect]}",
            [(number, span_of(host, "host")[0]) for number, host in hosts],
        ),
    ):
        connection.exec_driver_sql(f"CREATE TEMPORARY TABLE {table} ({columns})")
        marks = ", ".join(["?" if dialect == "sqlite" else "%s"] * len(rows[0]))
        connection.exec_driver_sql(f"INSERT INTO {table} VALUES ({marks})", rows)

    for index in tables.incidents.indexes:
        index.drop(connection)
    statement = text(FILL.format(name=NAMES[dialect], inside=INSIDERS, outside=OUTSIDERS))
    values = {"count": count, "start": START, "seconds": SECONDS, "now": int(time.time())}
    connection.execute(statement, values | {"document": f'{{"summary":"{"x" * 1700}"}}'})
    connection.execute(text(SWEEPS))
    for index in tables.incidents.indexes:
        index.create(connection)


def load(settings, count):
    """On a connection of its own, since the service's give up on a statement after seconds."""
    Database(settings).close()
    engine = create_engine(settings.database.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        fill(connection, count)
    if engine.dialect.name == "postgresql":  # as autovacuum would have by now
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")


def measure(settings):
    app = FastAPI()
    app.include_router(routes.of_incidents(Database(settings)))
    gc.freeze()  # as `greywatch serve` does
    slowest = 0
    with TestClient(app) as client:
        for title, filters in SEARCHES.items():
            times = []
            for _ in range(11):
                started = time.perf_counter()
                answer = client.get("/incidents", params=filters).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            slowest = max(slowest, median := statistics.median(times))
            found = len(answer.json()["incidents"])
            print(f"{title:40} {found:3} found, median {median:5.1f} ms, slowest {max(times):5.1f} ms")
    print(f"the slowest median is {slowest:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--database")
    parser.add_argument("--incidents", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(database=arguments.database or f"sqlite:///{Path(folder, 'greywatch.db')}")
        load(settings, arguments.incidents)
        measure(settings)


if __name__ == "__main__":
    main()
