"""The outbox's tables as they are now. The store's migrations make them. Times are seconds since 1970."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, MetaData, String, Table, Text

metadata = MetaData()

# Each receiver that some replica is set up with. A name tells a kind and a place in the settings, and nothing
# of an address.
receivers = Table(
    "outbox_receivers",
    metadata,
    Column("name", String, primary_key=True),
    Column("is_log", Boolean, nullable=False),
    Column("seen", Double, nullable=False),
    Column("holder", String),  # of the lease, while a delivery is under way
    Column("not_before", Double, nullable=False),  # the end of the lease, or of the pause after a failure
    Column("failures", Integer, nullable=False),  # in a row
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("receiver", String, nullable=False),
    Column("rank", Integer, nullable=False),  # of the severity
    Column("created", Double, nullable=False),
    Column("size", Integer, nullable=False),  # bytes
    Column("notice", Text, nullable=False),
    Index("ix_outbox_queue", "receiver", "id", "rank", "created", "size"),
    sqlite_autoincrement=True,  # an id that was trimmed while its notice was being sent must not come back
)

# A `Lane` for each severity.
lanes = Table(
    "outbox_lanes",
    metadata,
    Column("severity", String, primary_key=True),
    Column("state", Text, nullable=False),
)
