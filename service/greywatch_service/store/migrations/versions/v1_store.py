"""The ledger of counted batches and flows, the evidence, the incidents, and all else of the store."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Integer, LargeBinary, String, Text, text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "batches",
        Column("model", String, primary_key=True),
        Column("key", String, primary_key=True),
        Column("received", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "flow_marks",
        Column("model", String, primary_key=True),
        Column("sensor", String, primary_key=True),
        Column("label", String, primary_key=True),
        Column("block", BigInteger, primary_key=True),
        Column("bits", LargeBinary, nullable=False),
        Column("received", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "cells",
        Column("model", String, primary_key=True),
        Column("sensor", String, primary_key=True),
        Column("minute", BigInteger, primary_key=True),
        Column("place", LargeBinary, primary_key=True),
        Column("group_key", LargeBinary),
        Column("flows", BigInteger, nullable=False),
        Column("traits", BigInteger, nullable=False),
        Column("sealed", BigInteger, nullable=False),
        Column("received", BigInteger, nullable=False, index=True),
        Column("evidence", LargeBinary),
    )
    op.create_index("ix_cells_group", "cells", ["model", "sensor", "group_key", "minute"])
    op.create_table(
        "episodes",
        Column("model", String, primary_key=True),
        Column("sensor", String, primary_key=True),
        Column("group_key", LargeBinary, primary_key=True),
        Column("first", BigInteger, primary_key=True),
        Column("last", BigInteger, nullable=False),
        Column("incident", String),
        Column("counted", JSON, nullable=False),
        Column("received", BigInteger, nullable=False, index=True),
        Column("evidence", LargeBinary, nullable=False),
        Column("settled", LargeBinary),
    )
    op.create_table(
        "kinds",
        Column("id", BigInteger, primary_key=True, autoincrement=False),
        Column("model", String, nullable=False),
        Column("sensor", String, nullable=False),
        Column("label", String, nullable=False),
        Column("severity", String, nullable=False),
        Column("direction", String, nullable=False),
        Column("status", String, nullable=False),
    )
    op.create_table(
        "incidents",
        Column("id", String, primary_key=True),
        Column("first_seen", BigInteger, nullable=False),
        Column("kind", BigInteger, nullable=False),
        Column("source", LargeBinary),
        Column("target", LargeBinary),
        Column("status", String, nullable=False),
        Column("severity_rank", Integer, nullable=False),
        Column("announced_rank", Integer, nullable=False),
        Column("received", BigInteger, nullable=False),
        Column("group_key", LargeBinary, nullable=False),
        Column("pictures", LargeBinary, nullable=False),
        Column("document", Text, nullable=False),
    )
    op.create_index("ix_incidents_kind", "incidents", ["kind", "first_seen", "id", "source", "target"])
    every = text("id <> ''")
    op.create_index(
        "ix_incidents_order",
        "incidents",
        ["first_seen", "id", "kind", "source", "target"],
        sqlite_where=every,
        postgresql_where=every,
    )
    op.create_index("ix_incidents_received", "incidents", ["received", "kind", "id"])
    op.create_index("ix_incidents_source", "incidents", ["kind", "source", "target", "first_seen", "id"])
    op.create_index("ix_incidents_target", "incidents", ["kind", "target", "source", "first_seen", "id"])
    due = text("severity_rank > announced_rank")
    op.create_index(
        "ix_incidents_unannounced", "incidents", ["severity_rank"], sqlite_where=due, postgresql_where=due
    )
    op.create_table(
        "aliases",
        Column("id", String, primary_key=True),
        Column("incident", String, nullable=False, index=True),
        Column("received", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "records",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("model", String, nullable=False),
        Column("sensor", String, nullable=False),
        Column("group_key", LargeBinary, nullable=False),
        Column("minute", BigInteger, nullable=False),
        Column("incident", String),
        Column("received", BigInteger, nullable=False, index=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_index("ix_records_group", "records", ["model", "sensor", "group_key", "minute"])
    op.create_index("ix_records_incident", "records", ["incident", "id"])
    op.create_table(
        "allowances",
        Column("id", String, primary_key=True),
        Column("rule", String, nullable=False),
        Column("note", String, nullable=False),
        Column("created", BigInteger, nullable=False),
    )
    op.create_table(
        "sensors",
        Column("name", String, primary_key=True),
        Column("received", BigInteger, nullable=False),
        Column("has_beaten", Boolean, nullable=False),
        Column("heartbeat", JSON),
        Column("gaps", JSON, nullable=False),
    )
    op.create_table(
        "traffic",
        Column("received", BigInteger, primary_key=True),
        Column("label", String, primary_key=True),
        Column("count", BigInteger, nullable=False),
    )
    op.create_table("probes", Column("filler", LargeBinary, nullable=False))
