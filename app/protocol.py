"""uvicorn's HTTP protocol, able to send an answer's head and body in one packet.

It writes them apart. The second system call, and waking the client twice, cost a small prediction
about as much as checking its input.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class JoiningTransport:
    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._held = b""
        self.hold_next_write = False

    def write(self, data: bytes) -> None:
        if self.hold_next_write:
            self._held, self.hold_next_write = data, False
        else:
            data, self._held = self._held + data, b""
            self._transport.write(data)

    def __getattr__(self, name: str) -> Any:
        setattr(self, name, found := getattr(self._transport, name))
        return found


class JoiningProtocol(HttpToolsProtocol):
    """A request finds its connection's transport in `scope["state"]`."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        joining = JoiningTransport(transport)
        self.app_state = self.app_state | {"transport": joining}
        super().connection_made(cast(asyncio.Transport, joining))
