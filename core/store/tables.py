"""The tables. A column typed `Digest` names a blob, and keeps it from being collected."""

import secrets
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    String,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, MappedColumn, mapped_column

from core.store.settings import Queue

DEFAULT_PROJECT = "default"
Kind = Literal["adapt", "pretrain", "score"]
Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE: tuple[Status, ...] = ("queued", "running")
Json = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


class UtcTime(TypeDecorator[datetime]):
    """SQLite forgets time zones, so both databases hold plain UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class DigestType(TypeDecorator[str]):
    impl = String
    cache_ok = True


Digest = Annotated[str, mapped_column(DigestType)]
Created = Annotated[datetime, mapped_column(default=now)]


def _id(prefix: str) -> MappedColumn[str]:
    return mapped_column(primary_key=True, default=lambda: new_id(prefix))


def _refers(table: str, on_delete: str | None = None) -> MappedColumn[Any]:
    """Without `on_delete`, deleting the row referred to raises IntegrityError: it is in use."""
    return mapped_column(ForeignKey(f"{table}.id", ondelete=on_delete), index=True)


def _newest_first(table: str) -> Index:
    return Index(f"ix_{table}_listing", "project_id", "created_at", "id")


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(column_0_label)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        Json: JSON(none_as_null=True),
        datetime: UtcTime,
        float: Double,
        Kind: String,
        Queue: String,
        Status: String,
    }


class Project(Base):
    __tablename__ = "projects"
    id: Mapped[str] = mapped_column(primary_key=True)  # its name
    created_at: Mapped[Created]
    served_at: Mapped[float] = mapped_column(default=0.0)  # when a worker last took a job of it


class Owned(Base):
    __abstract__ = True
    id: Mapped[str]
    project_id: Mapped[str] = mapped_column(ForeignKey("projects.id"))
    created_at: Mapped[Created]


class Key(Owned):
    __tablename__ = "keys"
    id: Mapped[str] = _id("key")
    name: Mapped[str | None]
    secret_hash: Mapped[str] = mapped_column(unique=True)
    predict_only: Mapped[bool] = mapped_column(default=False)
    revoked_at: Mapped[datetime | None]


class Stored(Owned):
    """A resource that is one immutable file."""

    __abstract__ = True
    name: Mapped[str | None]
    blob: Mapped[Digest]
    summary: Mapped[Json] = mapped_column(default=dict)  # what a list shows without the file


class Model(Stored):
    __tablename__ = "models"
    __table_args__ = (UniqueConstraint("project_id", "name"), _newest_first("models"))
    id: Mapped[str] = _id("model")


class Dataset(Stored):
    __tablename__ = "datasets"
    __table_args__ = (_newest_first("datasets"),)
    id: Mapped[str] = _id("dataset")


class Profile(Stored):
    __tablename__ = "profiles"
    __table_args__ = (_newest_first("profiles"),)
    id: Mapped[str] = _id("profile")
    model_id: Mapped[str] = _refers("models")


class Prompt(Stored):
    __tablename__ = "prompts"
    __table_args__ = (_newest_first("prompts"),)
    id: Mapped[str] = _id("prompt")
    model_id: Mapped[str] = _refers("models")
    dataset_id: Mapped[str | None] = _refers("datasets", "SET NULL")  # what it was fitted on
    job_id: Mapped[str]  # no foreign key: a prompt outlives its job
    report: Mapped[Json] = mapped_column(deferred=True)
    changes_blob: Mapped[Digest | None]  # the predictions that it changed, for audits
    fitted_blob: Mapped[Digest | None]  # a summary of its data, to compare traffic with


class Job(Owned):
    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("project_id", "idempotency_key"),
        _newest_first("jobs"),
        Index("ix_jobs_queueing", "status", "project_id", "created_at"),
    )
    id: Mapped[str] = _id("job")
    kind: Mapped[Kind]
    queue: Mapped[Queue] = mapped_column(default="cpu")
    status: Mapped[Status] = mapped_column(default="queued")
    config: Mapped[Json]
    idempotency_key: Mapped[str | None]
    request_hash: Mapped[str | None]  # tells a retry from another request under the same key

    model_id: Mapped[str | None] = _refers("models", "SET NULL")  # the result of pretrain
    dataset_id: Mapped[str | None] = _refers("datasets", "SET NULL")
    profile_id: Mapped[str | None] = _refers("profiles", "SET NULL")
    prompt_id: Mapped[str | None] = _refers("prompts", "SET NULL")  # the result of adapt
    scores_blob: Mapped[Digest | None]  # the result of score

    progress: Mapped[Json | None]  # step, steps, losses
    report: Mapped[Json | None] = mapped_column(deferred=True)
    error: Mapped[Json | None]  # code, message
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    attempt: Mapped[int] = mapped_column(default=0)  # rises with every claim
    lost_attempts: Mapped[int] = mapped_column(default=0)  # a clean shutdown is not one
    lease_until: Mapped[float | None]  # on the database's clock
    state_blob: Mapped[Digest | None]  # the last saved epoch


class Audit(Owned):
    __tablename__ = "audits"
    id: Mapped[str] = _id("audit")
    prompt_id: Mapped[str] = _refers("prompts", "CASCADE")
    labels: Mapped[Json]
    result: Mapped[Json]


class Deployment(Owned):
    __tablename__ = "deployments"
    __table_args__ = (UniqueConstraint("project_id", "name"),)
    id: Mapped[str] = _id("deployment")
    name: Mapped[str]
    prompt_id: Mapped[str] = _refers("prompts")
    updated_at: Mapped[Created]


class Promotion(Base):
    """One line of a deployment's history."""

    __tablename__ = "promotions"
    id: Mapped[int] = mapped_column(primary_key=True)
    deployment_id: Mapped[str] = _refers("deployments", "CASCADE")
    prompt_id: Mapped[str]  # no foreign key: history outlives a prompt
    action: Mapped[str]
    created_at: Mapped[Created]


class Traffic(Base):
    """A summary of what one prompt of a deployment has scored in one window of time."""

    __tablename__ = "traffic"
    deployment_id: Mapped[str] = mapped_column(
        ForeignKey("deployments.id", ondelete="CASCADE"), primary_key=True
    )
    prompt_id: Mapped[str] = mapped_column(primary_key=True)
    window_start: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # Unix seconds
    summary: Mapped[bytes]


class Blob(Base):
    """Every file that this database has put in storage. Only these are ever collected."""

    __tablename__ = "blobs"
    digest: Mapped[str] = mapped_column(primary_key=True)
    written_at: Mapped[float]  # on the database's clock
