"""Transactions on SQLite or Postgres, and the few things that differ between them."""

import sqlite3
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from sqlalchemy import (
    URL,
    Connection,
    Double,
    Engine,
    create_engine,
    event,
    func,
    literal_column,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import Session, sessionmaker

from core.store.tables import DEFAULT_PROJECT, Base, Project

MIGRATIONS = Path(__file__).with_name("migrations")
MIGRATION_LOCK = 0x5547_5052
SQLITE_BUSY_SECONDS = 30
SQLITE_CLOCK = "((julianday('now') - 2440587.5) * 86400.0)"
POSTGRES_CLOCK = "extract(epoch from clock_timestamp())::float8"
# A process that freezes inside a transaction must not hold its row locks for good.
POSTGRES_IDLE_LIMIT = "SET idle_in_transaction_session_timeout = '15s'"


class Database:
    def __init__(self, url: str | URL) -> None:
        url = make_url(url)
        self.embedded = url.get_backend_name() == "sqlite"
        self.engine = _sqlite_engine(url) if self.embedded else _postgres_engine(url)
        # Unix seconds. Leases use this one clock, so machines need not agree on the time.
        self.clock = literal_column(SQLITE_CLOCK if self.embedded else POSTGRES_CLOCK, Double)
        self._writer = self.engine.execution_options(writes=True)
        self._reads = sessionmaker(self.engine, expire_on_commit=False)
        self._writes = sessionmaker(self._writer, expire_on_commit=False)

    def read(self) -> Session:
        return self._reads()

    def write(self) -> AbstractContextManager[Session]:
        """Commits on leaving. SQLite has one writer, so keep it short and never nest it."""
        return self._writes.begin()

    def insert(self, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        return sqlite.insert(table) if self.embedded else postgresql.insert(table)

    def migrate(self) -> None:
        """Brings the tables up to date. Any number of processes may call it at once."""
        from alembic import command, config  # slow to import, and trainers never need it

        with self._writer.begin() as connection:
            if not self.embedded:
                connection.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")
            default = self.insert(Project).values(id=DEFAULT_PROJECT)
            connection.execute(default.on_conflict_do_nothing())


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url,
        connect_args={"timeout": SQLITE_BUSY_SECONDS, "isolation_level": None},
        max_overflow=-1,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA foreign_keys=ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        # SQLite fails a read that turns into a write at once, whatever the busy timeout.
        writes = connection.get_execution_options().get("writes")
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def _postgres_engine(url: URL) -> Engine:
    engine = create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={"connect_timeout": 3, "tcp_user_timeout": 10_000},
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.execute(POSTGRES_IDLE_LIMIT)
        connection.commit()

    return engine
