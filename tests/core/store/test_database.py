from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import ValidationError
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from core.store.database import Database
from core.store.settings import Settings
from core.store.tables import Base, Model, Project, Prompt


def test_the_migrations_make_exactly_the_tables(store):
    with store.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_processes_may_migrate_at_the_same_moment(kind, request, tmp_path):
    embedded = kind == "sqlite"
    url = f"sqlite:///{tmp_path}/db" if embedded else request.getfixturevalue(kind).new_database()
    databases = [Database(url) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(Database.migrate, databases))
    with databases[0].read() as session:
        assert session.scalars(select(Project.id)).all() == ["default"]


def test_a_model_that_a_prompt_needs_cannot_be_deleted(store):
    with store.database.write() as session:
        session.add(Model(id="m", project_id="default", blob="a"))
        session.flush()
        session.add(Prompt(project_id="default", blob="b", model_id="m", job_id="j", report={}))
    with pytest.raises(IntegrityError), store.database.write() as session:
        session.execute(delete(Model))


def test_times_come_back_in_utc(store):
    noon = datetime(2030, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    with store.database.write() as session:
        session.add(Project(id="east", created_at=noon))
    with store.database.read() as session:
        stored = session.get(Project, "east").created_at
    assert (stored, stored.tzinfo) == (noon, UTC)


def test_settings_reach_a_child_process_unchanged(monkeypatch):
    settings = Settings(worker_queues="gpu", max_job_bytes="2GiB", api_key="secret")
    for name, value in settings.environment().items():
        monkeypatch.setenv(name, value)
    assert Settings() == settings
    assert (settings.worker_queues, settings.max_job_bytes) == (("gpu",), 2**31)


@pytest.mark.parametrize("name", ["database_url", "storage_url", "broker_url"])
def test_a_url_that_cannot_work_is_refused_without_showing_its_password(name):
    with pytest.raises(ValidationError, match=name) as refusal:
        Settings(**{name: "redis://user:hunter2@localhost"})
    assert "hunter2" not in str(refusal.value)
