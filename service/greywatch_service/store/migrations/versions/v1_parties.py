"""The addresses by which an incident of many sources or targets is found."""

from alembic import op
from sqlalchemy import Column, LargeBinary, String

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "parties",
        Column("incident", String, primary_key=True),
        Column("side", String, primary_key=True),
        Column("address", LargeBinary, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_parties_address", "parties", ["side", "address", "incident"])
