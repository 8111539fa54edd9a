"""Idempotency keys: a repeated request adds nothing."""

import hashlib
from collections.abc import Callable
from typing import TypeVar

from pydantic import BaseModel

from app.rows import Rows
from core.store.tables import Stored

Row = TypeVar("Row", bound=Stored)


def fingerprint(request: BaseModel) -> str:
    """Tells a repeated request from another one."""
    digest = hashlib.sha256()
    for name, value in request:
        if hasattr(value, "file"):
            upload, value = value, hashlib.file_digest(value.file, "sha256").hexdigest()
            upload.file.seek(0)
        digest.update(ascii((name, value)).encode())
    return digest.hexdigest()


def create_once(
    rows: Rows, table: type[Row], key: str | None, form: BaseModel, make: Callable[[], Row]
) -> Row:
    """Under an idempotency key the id follows from the request, so a repeat finds the first row."""
    row_id = None
    if key is not None:
        digest = hashlib.sha256(ascii((rows.project, key, fingerprint(form))).encode())
        row_id = f"{table.__name__.lower()}_{digest.hexdigest()[:20]}"
        with rows.store.database.read() as session:
            if earlier := session.get(table, row_id):
                return earlier
    row = make()
    row.id = row_id or row.id
    with rows.store.database.write() as session:
        if earlier := session.get(table, row.id):
            return earlier
        session.add(row)
    return row
