"""The outbox, its receivers, and the pacing of notices."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, String, Text

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.create_table(
        "outbox_receivers",
        Column("name", String, primary_key=True),
        Column("is_log", Boolean, nullable=False),
        Column("seen", Double, nullable=False),
        Column("holder", String),
        Column("not_before", Double, nullable=False),
        Column("failures", Integer, nullable=False),
    )
    op.create_table(
        "outbox",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("receiver", String, nullable=False),
        Column("rank", Integer, nullable=False),
        Column("created", Double, nullable=False),
        Column("size", Integer, nullable=False),
        Column("notice", Text, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_outbox_queue", "outbox", ["receiver", "id", "rank", "created", "size"])
    lanes = op.create_table(
        "outbox_lanes",
        Column("severity", String, primary_key=True),
        Column("state", Text, nullable=False),
    )
    severities = ("low", "medium", "high", "critical")
    op.bulk_insert(lanes, [{"severity": name, "state": f'{{"severity":"{name}"}}'} for name in severities])
