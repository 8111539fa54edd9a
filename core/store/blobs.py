"""Files named by their SHA-256, in a folder or an S3 bucket."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from obstore.store import LocalStore, ObjectStore

from core.store.database import Database
from core.store.tables import Blob


class DamagedBlobError(Exception):
    """A stored file is missing, or is not what was written."""


class Blobs:
    def __init__(self, storage: ObjectStore, database: Database, scratch: Path) -> None:
        self._storage = storage
        self._database = database
        self._scratch = scratch
        self._folder = storage.prefix if isinstance(storage, LocalStore) else None

    def put(self, source: Path | bytes) -> str:
        return self.put_all([source])[0]

    def put_all(self, sources: list[Path | bytes]) -> list[str]:
        """Stores files durably and returns their digests. Call it outside `Database.write`."""
        digests = [digest_of(source) for source in sources]
        # The record comes first. It waits for a collector that is deleting the same content,
        # and keeps later ones away until a row has had time to name the file.
        clock = self._database.clock
        record = self._database.insert(Blob).values(written_at=clock)
        record = record.on_conflict_do_update(index_elements=["digest"], set_={"written_at": clock})
        with self._database.write() as session:
            session.connection().execute(record, [{"digest": d} for d in sorted(set(digests))])
        for digest, source in zip(digests, sources, strict=True):
            if not self._is_on_disk(digest):  # a power cut must not catch a good file rewritten
                self._storage.put(digest, source)
        if self._folder:
            for path in (*(self._folder / digest for digest in digests), self._folder):
                _flush(path)
        return digests

    def read(self, digest: str) -> bytes:
        with self.file(digest) as path:
            return path.read_bytes()

    @contextmanager
    def file(self, digest: str) -> Iterator[Path]:
        """The verified content as a local file, which the caller must leave unchanged."""
        if self._folder:
            with _reading(digest):
                _verify(self._folder / digest, digest)
            yield self._folder / digest
            return
        with NamedTemporaryFile(dir=self._scratch) as copy:
            with _reading(digest):
                copy.writelines(self._storage.get(digest).stream())
            copy.flush()
            _verify(Path(copy.name), digest)
            yield Path(copy.name)

    def delete(self, digest: str) -> None:
        with suppress(FileNotFoundError):
            self._storage.delete(digest)

    def partial_files(self) -> Iterable[Path]:
        """Writes under way, and those that a crash cut short. S3 has life cycle rules for these."""
        return self._folder.glob("*#*") if self._folder else ()

    def _is_on_disk(self, digest: str) -> bool:
        with suppress(FileNotFoundError):
            return self._folder is not None and digest_of(self._folder / digest) == digest
        return False


def digest_of(source: Path | bytes) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    with source.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _verify(path: Path, digest: str) -> None:
    if digest_of(path) != digest:
        raise DamagedBlobError(f"The stored file {digest} is damaged. Restore it from a backup.")


@contextmanager
def _reading(digest: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise DamagedBlobError(
            f"The stored file {digest} is missing. Check that every API and worker has the same "
            "UGPROMPT_STORAGE_URL or data folder; otherwise restore it from a backup."
        ) from error


def _flush(path: Path) -> None:
    """obstore renames a whole file into place, but a power cut could still empty it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
