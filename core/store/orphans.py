"""Collects the files that no row names: deleted resources, lost attempts, broken uploads."""

import shutil
import time
from contextlib import suppress

from sqlalchemy import delete, exists, select

from core.store.store import Store
from core.store.tables import Base, Blob, DigestType


def collect_orphans(store: Store) -> int:
    """Deletes unnamed blobs written more than `orphan_seconds` ago, and returns how many."""
    is_orphan = [Blob.written_at < store.database.clock - store.settings.orphan_seconds] + [
        ~exists().where(column == Blob.digest)
        for table in Base.metadata.sorted_tables
        for column in table.columns
        if isinstance(column.type, DigestType)
    ]
    with store.database.read() as session:
        digests = session.scalars(select(Blob.digest).where(*is_orphan)).all()
    collected = 0
    for digest in digests:
        # The row stays locked until the file is gone, so an upload of the same content waits.
        with store.database.write() as session:
            still_orphan = delete(Blob).where(Blob.digest == digest, *is_orphan)
            if session.scalar(still_orphan.returning(Blob.digest)):
                store.blobs.delete(digest)
                collected += 1
    _clear_leftovers(store)
    return collected


def _clear_leftovers(store: Store) -> None:
    cutoff = time.time() - store.settings.orphan_seconds
    for path in (*store.scratch.iterdir(), *store.blobs.partial_files()):
        with suppress(FileNotFoundError):  # its owner or another sweep was quicker
            if path.stat().st_mtime >= cutoff:
                continue
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
