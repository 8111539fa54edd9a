"""The rows of one project. Every route reads through this, so none can see another's."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from sqlalchemy import ColumnElement, Select, select, tuple_
from sqlalchemy.orm import Session

from app.problems import Refusal, not_found
from core.store.store import Store
from core.store.tables import ACTIVE, Deployment, Job, Model, Owned, Profile, Prompt

Row = TypeVar("Row", bound=Owned)
EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
NAMED_BY: dict[type[Owned], list[str]] = {Deployment: ["name"], Model: ["id", "name"]}
CURSOR = r"^[0-9]{1,17}-[a-z0-9_]{1,64}$"


class Rows:
    def __init__(self, store: Store, project: str) -> None:
        self.store = store
        self.project = project

    def select(self, table: type[Row]) -> Select[Row]:
        return select(table).where(table.project_id == self.project)

    def find(self, session: Session, table: type[Row], name: str, lock: bool = False) -> Row:
        """By id. A model may also go by its name, and a deployment always does."""
        if _is_storable(name):
            for column in NAMED_BY.get(table, ["id"]):
                query = self.select(table).filter_by(**{column: name})
                if row := session.scalar(query.with_for_update() if lock else query):
                    return row
        raise not_found(table.__name__.lower(), name)

    def get(self, table: type[Row], name: str) -> Row:
        with self.store.database.read() as session:
            return self.find(session, table, name)

    def page(
        self, table: type[Row], limit: int, after: str | None, *filters: ColumnElement[bool]
    ) -> tuple[Sequence[Row], str | None]:
        """Newest first. The cursor is a place in the index, so a late page costs no more."""
        query = self.select(table).where(*filters)
        if after:
            microseconds, last_id = after.split("-")
            place = (EPOCH + int(microseconds) * MICROSECOND, last_id)
            query = query.where(tuple_(table.created_at, table.id) < place)
        query = query.order_by(table.created_at.desc(), table.id.desc()).limit(limit + 1)
        with self.store.database.read() as session:
            rows = session.scalars(query).all()
        if len(rows) <= limit:
            return rows, None
        last = rows[limit - 1]
        return rows[:limit], f"{(last.created_at - EPOCH) // MICROSECOND}-{last.id}"

    def delete(self, table: type[Owned], name: str) -> None:
        """Its files go with the next collection of orphans."""
        with self.store.database.write() as session:
            # The lock makes a job or a promotion that names the row wait, or be seen below.
            row = self.find(session, table, name, lock=True)
            if user := _first_user(session, row):
                raise Refusal(409, "in_use", f"{name!r} is in use by {user}.")
            session.delete(row)


def _first_user(session: Session, row: Owned) -> str | None:
    kind = type(row).__name__.lower()
    named_by = Job.id if isinstance(row, Job) else getattr(Job, f"{kind}_id", None)
    users: dict[str, Select[str]] = {}
    if named_by is not None:
        active = select(Job.id).where(named_by == row.id, Job.status.in_(ACTIVE))
        users["the unfinished job {}; cancel it first"] = active
    if isinstance(row, Prompt):
        users["the deployment {}"] = select(Deployment.name).filter_by(prompt_id=row.id)
    if isinstance(row, Model):
        users["the prompt {}"] = select(Prompt.id).filter_by(model_id=row.id)
        users["the profile {}"] = select(Profile.id).filter_by(model_id=row.id)
    for phrase, query in users.items():
        if user := session.scalar(query.limit(1)):
            return phrase.format(user)
    return None


def _is_storable(name: str) -> bool:
    """Postgres fails on NUL, and both databases on half a surrogate pair."""
    return not any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in name)
