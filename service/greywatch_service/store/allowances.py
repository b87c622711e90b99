"""The allow-list: the rules of --allow, and those that operators add while the service runs."""

import hashlib
import threading
import time
from collections.abc import Collection
from datetime import UTC, datetime

from pydantic import BaseModel, Field
from sqlalchemy import delete, select

from greywatch.errors import LimitError
from greywatch.incidents import Policy
from greywatch.incidents.policy import Allowance
from greywatch_service.store.database import Database
from greywatch_service.store.scoped import put
from greywatch_service.store.tables import allowances

MOST_RULES = 500  # each is tried on every alert


class NewRule(BaseModel):
    rule: str = Field(max_length=500, examples=["source=10.0.0.5,class=Probe"])
    note: str = Field("", max_length=500)


class Rule(BaseModel):
    """A `fixed` rule is from --allow, and cannot be deleted here."""

    id: str
    rule: str
    note: str = ""
    created: datetime | None = None
    fixed: bool


class AllowList:
    """`policy` has the stored rules as of the last `refresh`, so that no batch waits to read them."""

    def __init__(self, database: Database, policy: Policy) -> None:
        self._database, self._given = database, policy
        self.policy = policy
        self.fixed = [Rule(id=_id_of(one.text), rule=one.text, fixed=True) for one in policy.allowances]
        self._stored: list[Rule] | None = None  # until the database has been read
        self._refreshing = threading.Lock()  # so that an older reading never replaces a newer

    def whole(self) -> Policy:
        """`policy`, but never without the stored rules."""
        if self._stored is None:
            self.refresh()
        return self.policy

    def refresh(self) -> list[Rule]:
        """Every rule in force."""
        with self._database.reading() as connection, self._refreshing:
            rows = connection.execute(select(allowances).order_by(allowances.c.created, allowances.c.id))
            stored = [Rule(**row._asdict(), fixed=False) for row in rows]
            if stored != self._stored:
                self.policy = self._given.also_allowing(Allowance(one.rule) for one in stored)
                self._stored = stored
        return self.fixed + stored

    def add(self, new: NewRule, attacks: Collection[str]) -> Rule:
        """A rule that is there already takes the new note."""
        text, now = new.rule.strip(), int(time.time())
        Allowance(text, "the rule").check_class(attacks)
        row = {"id": _id_of(text), "rule": text, "note": new.note, "created": now}
        if same := [rule for rule in self.fixed if rule.id == row["id"]]:
            return same[0]
        with self._database.writing() as connection:
            if len({row["id"], *connection.scalars(select(allowances.c.id))}) > MOST_RULES:
                raise LimitError(f"there are {MOST_RULES} rules already; join some into one for a network")
            put(connection, allowances, [row])
        self.refresh()
        return Rule(
            id=_id_of(text), rule=text, note=new.note, created=datetime.fromtimestamp(now, UTC), fixed=False
        )

    def remove(self, name: str) -> bool:
        if name not in [rule.id for rule in self.refresh() if not rule.fixed]:
            return False
        with self._database.writing() as connection:
            connection.execute(delete(allowances).filter_by(id=name))
        self.refresh()
        return True


def _id_of(rule: str) -> str:
    return hashlib.sha256(rule.encode()).hexdigest()[:16]
