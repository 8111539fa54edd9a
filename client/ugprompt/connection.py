"""HTTP to the service: the key, safe retries, and error answers as exceptions."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from ugprompt.errors import InputError

Shape = TypeVar("Shape", bound=BaseModel)

FIRST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 10.0
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
TOO_MANY_REQUESTS = 429
PASSING_FAULTS = (502, 503, 504)
PROBLEM_FIELDS = ("type", "title", "status", "detail", "code")


class ServiceError(Exception):
    """A request did not succeed. The message is the service's own; `code` never changes."""

    def __init__(
        self, message: str, code: str = "http_error", status: int | None = None, **details: Any
    ) -> None:
        super().__init__(f"{message}\n{json.dumps(details)}" if details else message)
        self.details = details
        self.code = code
        self.status = status

    @property
    def refused(self) -> bool:
        """The request is at fault, and not the service or the network."""
        return self.status is not None and self.status < 500


class UnreachableError(ServiceError):
    """No answer came, retries included."""


class Connection:
    def __init__(self, url: str, api_key: str | None, timeout: float, retries: int) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"The service's URL must start with http:// or https://, not {url!r}.")
        try:
            host = httpx.URL(url).host
        except httpx.InvalidURL as error:
            raise InputError(f"The service's URL is not valid: {error}") from None
        # A key that is read from a file ends in a line break, and httpx's error would print it.
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise InputError("The API key holds a character that no key has. Copy it again.")
        self.retries = retries
        self.http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {api_key}"} if api_key else {},
            timeout=httpx.Timeout(timeout, connect=5),
            # HTTP_PROXY must not carry off the key and the graphs that are meant for this machine.
            trust_env=host not in LOOPBACK_HOSTS,
        )

    def send(
        self, method: str, path: str, repeatable: bool = False, stream: bool = False, **options: Any
    ) -> httpx.Response:
        """Send a request, again if that is safe.

        One that never left, or that was shed with a 429, is always safe to send again. One that may
        have taken effect is sent again only if it is a GET, or if the caller says `repeatable`.
        """
        request = self.http.build_request(method, path, **options)
        repeatable = repeatable or method == "GET"
        attempt = 0
        while True:
            last = attempt >= self.retries
            pause = FIRST_PAUSE_SECONDS * 2**attempt
            try:
                response = self.http.send(request, stream=stream)
                if response.is_success:
                    return response
                response.read()
            except httpx.TransportError as error:
                unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                if last or not (unsent or repeatable):
                    raise self._unreachable(error) from None
            else:
                status = response.status_code
                passing = status == TOO_MANY_REQUESTS or (repeatable and status in PASSING_FAULTS)
                if last or not passing:
                    raise _refusal(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = int(asked)
            time.sleep(min(pause, LONGEST_PAUSE_SECONDS))
            attempt += 1

    def ask(self, shape: type[Shape], method: str, path: str, **options: Any) -> Shape:
        return shape.model_validate_json(self.send(method, path, **options).content)

    def create(self, shape: type[Shape], path: str, **options: Any) -> Shape:
        # With the key, a retry after a lost answer finds what the first try made.
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self.ask(shape, "POST", path, repeatable=True, headers=headers, **options)

    def events(self, path: str) -> Iterator[str]:
        """The data of each server-sent event, until the stream ends or breaks."""
        with closing(self.send("GET", path, stream=True)) as response:
            try:
                for line in response.iter_lines():
                    if line.startswith("data:"):
                        yield line.removeprefix("data:")
            except httpx.TransportError as error:
                raise self._unreachable(error) from None

    def download(self, path: str, file: Path) -> Path:
        """A broken transfer leaves whatever was at `file` as it was."""
        partial = file.with_name(f"{file.name}.partial")
        try:
            with (
                closing(self.send("GET", path, stream=True)) as response,
                partial.open("wb") as out,
            ):
                out.writelines(response.iter_bytes())
            return partial.replace(file)
        except httpx.TransportError as error:
            raise self._unreachable(error) from None
        finally:
            partial.unlink(missing_ok=True)

    def _unreachable(self, error: httpx.TransportError) -> UnreachableError:
        return UnreachableError(
            f"No answer from {self.http.base_url}: {error}. "
            "Is the service running, and is UGPROMPT_URL right?",
            "unreachable",
        )


def route(*parts: str) -> str:
    """A path in which each part, such as a user's name for a model, stays one segment."""
    for part in parts:
        if "/" in part or not part.strip("."):
            raise InputError(f"{part!r} is no id or name: it is empty or like a file's path.")
    return "".join(f"/{quote(part, safe='')}" for part in parts)


def _refusal(response: httpx.Response) -> ServiceError:
    status = response.status_code
    if response.headers.get("Content-Type", "").startswith("application/problem+json"):
        problem = response.json()
        details = {name: value for name, value in problem.items() if name not in PROBLEM_FIELDS}
        return ServiceError(problem["detail"], problem["code"], status, **details)
    # Such as a proxy's own error page.
    return ServiceError(f"{response.url} answered {status} {response.reason_phrase}", status=status)
