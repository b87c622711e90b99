"""The tables as they are now. `migrations/` holds the steps that bring a database to this shape."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    text,
)

metadata = MetaData()

UNANNOUNCED = text("severity_rank > announced_rank")
# True of every incident. Only a query that says it may use the index of all incidents in order, which a
# planner would otherwise walk in the hope of early matches.
IN_ORDER = text("id <> ''")


class Name(TypeDecorator[str]):
    """Text from outside. PostgreSQL takes no NUL, so one is stored as \\0, and a backslash doubled."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace("\\", "\\\\").replace("\0", "\\0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return value and "\\".join(part.replace("\\0", "\0") for part in value.split("\\\\"))


# The Idempotency-Key of each batch that was counted.
batches = Table(
    "batches",
    metadata,
    Column("model", Name, primary_key=True),
    Column("key", String, primary_key=True),
    Column("received", BigInteger, nullable=False, index=True),  # seconds since 1970
)

# Which flows were counted, or alerted for a class. A sensor numbers its flows in order, so a row holds a
# bit for each of BLOCK_FLOWS neighbours.
flow_marks = Table(
    "flow_marks",
    metadata,
    Column("model", Name, primary_key=True),
    Column("sensor", Name, primary_key=True),
    Column("label", Name, primary_key=True),  # a class, or "" for "counted"
    Column("block", BigInteger, primary_key=True),  # flow_id // BLOCK_FLOWS
    Column("bits", LargeBinary, nullable=False),
    Column("received", BigInteger, nullable=False, index=True),
)

# The evidence of a minute, while alerts from that minute may still come. The large column is last, so that
# reading the others leaves it on disk.
cells = Table(
    "cells",
    metadata,
    Column("model", Name, primary_key=True),
    Column("sensor", Name, primary_key=True),
    Column("minute", BigInteger, primary_key=True),  # since 1970
    Column("place", LargeBinary, primary_key=True),
    Column("group_key", LargeBinary),  # null for strays and a victim's replies
    Column("flows", BigInteger, nullable=False),
    Column("traits", BigInteger, nullable=False),
    Column("sealed", BigInteger, nullable=False),  # the end of a closed incident that had it, or 0
    Column("received", BigInteger, nullable=False, index=True),
    Column("evidence", LargeBinary),  # what came since it was sealed; `flows` and `traits` are of all
    Index("ix_cells_group", "model", "sensor", "group_key", "minute"),
)

# A group's evidence between two quiet periods, whether or not it is yet an incident.
episodes = Table(
    "episodes",
    metadata,
    Column("model", Name, primary_key=True),
    Column("sensor", Name, primary_key=True),
    Column("group_key", LargeBinary, primary_key=True),
    Column("first", BigInteger, primary_key=True),  # microseconds since 1970, as `first_seen` is too
    Column("last", BigInteger, nullable=False),
    Column("incident", String),
    Column("counted", JSON, nullable=False),  # the classes under which the metrics have counted it
    Column("received", BigInteger, nullable=False, index=True),
    Column("evidence", LargeBinary, nullable=False),
    Column("settled", LargeBinary),  # the part of `evidence` whose cells are gone
)

# Each combination of these that some incident has. There are few, so a filter on any of them becomes a list
# of kinds, and one index serves every combination of filters.
kinds = Table(
    "kinds",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),  # a hash of the others
    Column("model", Name, nullable=False),
    Column("sensor", Name, nullable=False),
    Column("label", Name, nullable=False),
    Column("severity", String, nullable=False),
    Column("direction", String, nullable=False),
    Column("status", String, nullable=False),
)

incidents = Table(
    "incidents",
    metadata,
    Column("id", String, primary_key=True),
    Column("first_seen", BigInteger, nullable=False),
    Column("kind", BigInteger, nullable=False),
    Column("source", LargeBinary),  # 16 bytes, so that a network is a range
    Column("target", LargeBinary),
    Column("status", String, nullable=False),
    Column("severity_rank", Integer, nullable=False),  # 1 for low to 4 for critical
    Column("announced_rank", Integer, nullable=False),  # the highest that the outputs have told of
    Column("received", BigInteger, nullable=False),  # when it last grew or was triaged
    Column("group_key", LargeBinary, nullable=False),
    Column("pictures", LargeBinary, nullable=False),  # a MessagePack list
    Column("document", Text, nullable=False),  # an `Incident` as JSON
    # Each has every column that a search tests, so that only the rows of the page are read.
    Index(
        "ix_incidents_order",
        "first_seen",
        "id",
        "kind",
        "source",
        "target",
        sqlite_where=IN_ORDER,
        postgresql_where=IN_ORDER,
    ),
    Index("ix_incidents_received", "received", "kind", "id"),
    Index("ix_incidents_kind", "kind", "first_seen", "id", "source", "target"),
    Index("ix_incidents_source", "kind", "source", "target", "first_seen", "id"),
    Index("ix_incidents_target", "kind", "target", "source", "first_seen", "id"),
    Index(
        "ix_incidents_unannounced", "severity_rank", sqlite_where=UNANNOUNCED, postgresql_where=UNANNOUNCED
    ),
)

# Some of the addresses of an incident that has too many sources or targets to name one.
parties = Table(
    "parties",
    metadata,
    Column("incident", String, primary_key=True),
    Column("side", String, primary_key=True),  # source or target
    Column("address", LargeBinary, primary_key=True),
    Index("ix_parties_address", "side", "address", "incident"),
    sqlite_with_rowid=False,
)

# The ids of incidents that became part of another, which a notice may have linked to.
aliases = Table(
    "aliases",
    metadata,
    Column("id", String, primary_key=True),
    Column("incident", String, nullable=False, index=True),
    Column("received", BigInteger, nullable=False, index=True),
)

# Some of the flagged records that one batch had for a group and minute.
records = Table(
    "records",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("model", Name, nullable=False),
    Column("sensor", Name, nullable=False),
    Column("group_key", LargeBinary, nullable=False),
    Column("minute", BigInteger, nullable=False),
    Column("incident", String),  # set when it is closed or marked false
    Column("received", BigInteger, nullable=False, index=True),
    Column("content", LargeBinary, nullable=False),
    Index("ix_records_group", "model", "sensor", "group_key", "minute"),
    Index("ix_records_incident", "incident", "id"),
)

allowances = Table(
    "allowances",
    metadata,
    Column("id", String, primary_key=True),
    Column("rule", Name, nullable=False),
    Column("note", Name, nullable=False),
    Column("created", BigInteger, nullable=False),
)

sensors = Table(
    "sensors",
    metadata,
    Column("name", Name, primary_key=True),
    Column("received", BigInteger, nullable=False),  # its last batch or heartbeat
    Column("has_beaten", Boolean, nullable=False),
    Column("heartbeat", JSON),  # the last one
    Column("gaps", JSON, nullable=False),
)

traffic = Table(
    "traffic",
    metadata,
    Column("received", BigInteger, primary_key=True),  # the start of ten seconds
    Column("label", Name, primary_key=True),  # a class of alerts, or "" for all flows
    Column("count", BigInteger, nullable=False),
)

# Written and emptied to learn whether the database works again.
probes = Table("probes", metadata, Column("filler", LargeBinary, nullable=False))
