"""Reads the bodies of predictions, and sheds those that would only wait."""

import asyncio

from starlette.types import Message, Receive

from app.access import Headers
from app.problems import Refusal, check_body_size
from core.store.settings import Settings

# Parsing takes several times the memory of the text, where an array takes none.
JSON_SHARE = 8
LARGEST_BODIES_AT_ONCE = 4
STALL_SECONDS = 30


class Admission:
    def __init__(self, settings: Settings) -> None:
        self.binary_bytes = int(settings.max_predict_bytes)
        self.json_bytes = self.binary_bytes // JSON_SHARE
        self._free_places = settings.max_waiting_predictions
        self._free_bytes = LARGEST_BODIES_AT_ONCE * self.binary_bytes

    async def enter(self, headers: Headers, receive: Receive, limit: int) -> bytes:
        """Takes a place and returns the body. Call `leave` with its size after the answer."""
        check_body_size(int(headers.get(b"content-length", 0)), limit)
        message = await receive()  # holds no place yet, so it needs no timer
        self._free_places -= 1
        pieces, size = [], 0
        try:
            while message["type"] == "http.request":
                pieces.append(piece := message["body"])
                size += len(piece)
                self._free_bytes -= len(piece)
                check_body_size(size, limit)
                if self._free_places < 0 or self._free_bytes < 0:
                    raise Refusal(429, "overloaded", "Too many predictions are waiting. Try again.")
                if not message["more_body"]:
                    return b"".join(pieces)
                message = await _next_piece(receive)
            raise Refusal(400, "bad_request", "The connection closed before the body ended.")
        except BaseException:
            self.leave(size)
            raise

    def leave(self, size: int) -> None:
        self._free_places += 1
        self._free_bytes += size


async def _next_piece(receive: Receive) -> Message:
    try:
        async with asyncio.timeout(STALL_SECONDS):
            return await receive()
    except TimeoutError:
        raise Refusal(408, "body_stalled", f"The body stalled for {STALL_SECONDS} s.") from None
