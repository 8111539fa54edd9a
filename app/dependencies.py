"""What routes take from a request. All are async, which spares each a hop to a thread."""

from typing import Annotated

from fastapi import Depends, Header, Query, Request

from app.rows import CURSOR, Rows
from app.service import Service


async def _service(request: Request) -> Service:
    return request.app.state.service


async def _rows(request: Request) -> Rows:
    return Rows(request.app.state.service.store, request.state.grant.project)


ThisService = Annotated[Service, Depends(_service)]
OwnRows = Annotated[Rows, Depends(_rows)]
Limit = Annotated[int, Query(ge=1, le=500)]
After = Annotated[str | None, Query(pattern=CURSOR, description="`next` of the page before.")]
IdempotencyKey = Annotated[
    str | None,
    Header(pattern=r"^[ -~]{1,255}$", description="A repeated request then adds nothing."),
]
PAGE_SIZE = 50
