"""List, get and delete, which are the same for every stored resource."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import APIRouter
from pydantic import BaseModel

from app import views
from app.dependencies import PAGE_SIZE, After, Limit, OwnRows, ThisService
from core.store.tables import Stored
from ugprompt.resources import Page

Row = TypeVar("Row", bound=Stored)


def collection(table: type[Row], shape: type[BaseModel], view: Callable[[Row], Any]) -> APIRouter:
    noun = table.__name__.lower()
    router = APIRouter(prefix=f"/{noun}s", tags=[f"{noun}s"])

    @router.get("", name=f"list_{noun}s", response_model=Page[shape])  # type: ignore[valid-type]
    def list_all(rows: OwnRows, limit: Limit = PAGE_SIZE, after: After = None) -> Any:
        return views.page(rows.page(table, limit, after), view)

    @router.get("/{id}", name=f"get_{noun}", response_model=shape)
    def get(id: str, rows: OwnRows) -> Any:
        return view(rows.get(table, id))

    @router.delete("/{id}", name=f"delete_{noun}", status_code=204)
    def delete(id: str, rows: OwnRows, service: ThisService) -> None:
        """Refused while it is in use."""
        rows.delete(table, id)
        service.catalog.announce_change()

    return router
