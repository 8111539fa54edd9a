"""A stored file as an answer."""

import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from starlette.responses import StreamingResponse

from core.store.store import Store

PIECE_BYTES = 2**20
BINARY = "application/octet-stream"


def file_route(*media_types: str) -> dict[str, Any]:
    """The options of a route that answers with a file."""
    content: dict[str, Any] = {media_type: {} for media_type in media_types}
    return {"response_class": StreamingResponse, "responses": {200: {"content": content}}}


def download(store: Store, blob: str, filename: str, media_type: str) -> StreamingResponse:
    with store.blobs.file(blob) as path:
        file = path.open("rb")  # it stays readable when a temporary copy loses its name
    headers = {
        "Content-Disposition": f'attachment; filename="{filename}"',
        "Content-Length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(_pieces(file), headers=headers, media_type=media_type)


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(PIECE_BYTES):
            yield piece
