"""List, get and delete, which are alike for every kind of resource."""

from typing import Generic

from ugprompt.connection import Connection, Shape, route
from ugprompt.references import Reference, id_of
from ugprompt.resources import Page
from ugprompt.uploads import given

PAGE_SIZE = 500


def list_all(
    connection: Connection,
    path: str,
    shape: type[Shape],
    limit: int | None = None,
    **filters: str | None,
) -> list[Shape]:
    found: list[Shape] = []
    after = None
    while limit is None or len(found) < limit:
        size = PAGE_SIZE if limit is None else min(PAGE_SIZE, limit - len(found))
        query = given({"limit": size, "after": after, **filters})
        page = connection.ask(Page[object], "GET", path, params=query)
        found += map(shape.model_validate, page.items)
        if (after := page.next) is None:
            break
    return found


class Collection(Generic[Shape]):
    def __init__(self, connection: Connection, name: str, shape: type[Shape]) -> None:
        self._connection = connection
        self._name = name
        self._shape = shape

    def get(self, reference: Reference) -> Shape:
        return self._connection.ask(self._shape, "GET", route(self._name, id_of(reference)))

    def delete(self, reference: Reference) -> None:
        """Refused while anything else uses it."""
        self._connection.send("DELETE", route(self._name, id_of(reference)))

    def list(self, limit: int | None = 50, **filters: str | None) -> list[Shape]:
        """The newest `limit`, or with None all. Jobs can be filtered by `status`."""
        return list_all(self._connection, route(self._name), self._shape, limit, **filters)
