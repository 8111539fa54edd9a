"""Settings and limits, read from UGPROMPT_* variables."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ByteSize, Field, PositiveFloat, PositiveInt, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

Queue = Literal["cpu", "gpu"]
QUEUES: tuple[Queue, ...] = ("cpu", "gpu")
ENV_PREFIX = "UGPROMPT_"
MIB, GIB = 2**20, 2**30


class Settings(BaseSettings):
    # URLs and keys hold secrets, so errors do not echo them.
    model_config = SettingsConfigDict(
        env_prefix=ENV_PREFIX, env_ignore_empty=True, hide_input_in_errors=True
    )

    data_dir: Path = Path("ugprompt-data")
    database_url: str | None = Field(
        default=None, repr=False, pattern=r"^(postgres|sqlite)[\w+]*://"
    )
    broker_url: str | None = Field(default=None, repr=False)
    storage_url: str | None = Field(default=None, repr=False, pattern=r"^(s3|file)://")
    api_key: str | None = Field(default=None, repr=False)
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"

    default_queue: Queue = "cpu"
    worker_queues: Annotated[tuple[Queue, ...], NoDecode] = QUEUES
    trainer_niceness: int = Field(default=10, ge=0, le=19)
    lease_seconds: PositiveFloat = 15
    max_attempts: PositiveInt = 3
    drain_seconds: PositiveFloat = 20
    orphan_seconds: PositiveFloat = 3600

    max_upload_bytes: ByteSize = ByteSize(4 * GIB)
    max_unpacked_bytes: ByteSize = ByteSize(4 * GIB)
    max_predict_bytes: ByteSize = ByteSize(256 * MIB)
    max_cache_bytes: ByteSize = ByteSize(2 * GIB)
    max_graphs: PositiveInt = 2_000_000
    max_nodes: PositiveInt = 30_000_000
    max_edges: PositiveInt = 100_000_000
    max_features: PositiveInt = 100_000
    max_queued_jobs: PositiveInt = 1000
    max_waiting_predictions: PositiveInt = 1024
    max_job_seconds: PositiveFloat = 6 * 3600
    max_job_bytes: ByteSize = ByteSize(16 * GIB)

    @field_validator("worker_queues", mode="before")
    @classmethod
    def _split_at_commas(cls, queues: object) -> object:
        return queues.split(",") if isinstance(queues, str) else queues

    @field_validator("broker_url")
    @classmethod
    def _needs_a_shared_database(cls, url: str | None, info: ValidationInfo) -> str | None:
        if url and not info.data.get("database_url"):
            raise ValueError("workers find jobs in the database, so set UGPROMPT_DATABASE_URL too")
        return url

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these same settings."""
        values = self.model_dump(exclude_none=True)
        values["worker_queues"] = ",".join(self.worker_queues)
        return {ENV_PREFIX + name.upper(): str(value) for name, value in values.items()}
