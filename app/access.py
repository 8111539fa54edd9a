"""Who is asking. The keys are held in memory, so that a request waits for no database."""

import asyncio
import re
from dataclasses import dataclass

from app.keys import hash_of, list_keys
from app.problems import Refusal
from core.store.store import Store
from core.store.tables import DEFAULT_PROJECT

Headers = dict[bytes, bytes]
LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class Grant:
    project: str
    predict_only: bool = False
    secret_hash: str | None = None


KEYLESS = Grant(DEFAULT_PROJECT)


class Keyring:
    def __init__(self, store: Store, loopback_only: bool) -> None:
        self._store = store
        self._may_be_keyless = loopback_only and not store.settings.api_key
        self._keyless = False
        self._grants: dict[str, Grant] = {}
        self._unknown: set[str] = set()
        self._loading = asyncio.Lock()

    async def refresh(self) -> None:
        async with self._loading:
            await self._load()
            self._unknown.clear()

    async def admit(self, headers: Headers) -> Grant:
        scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer":
            hashed = hash_of(secret.strip())
            if grant := self._grants.get(hashed) or await self._look_up(hashed):
                return grant
        if self._keyless:
            _refuse_foreigners(headers)
            return KEYLESS
        detail = "Send a valid API key, as the header `Authorization: Bearer KEY`."
        raise Refusal(401, "unauthorized", detail)

    def admit_to_public_page(self, headers: Headers) -> None:
        if self._keyless:
            _refuse_foreigners(headers)

    def still_holds(self, grant: Grant) -> bool:
        return self._keyless if grant is KEYLESS else grant.secret_hash in self._grants

    async def _look_up(self, hashed: str) -> Grant | None:
        """A key that was made a moment ago works at once. Wrong keys take turns to ask."""
        if hashed not in self._unknown:
            async with self._loading:
                if hashed not in self._grants and hashed not in self._unknown:
                    await self._load()
                    self._unknown.add(hashed)
        return self._grants.get(hashed)

    async def _load(self) -> None:
        keys = await asyncio.to_thread(list_keys, self._store)
        grants = {
            key.secret_hash: Grant(key.project_id, key.predict_only, key.secret_hash)
            for key in keys
            if key.revoked_at is None
        }
        if secret := self._store.settings.api_key:
            hashed = hash_of(secret.strip().encode())
            grants[hashed] = Grant(DEFAULT_PROJECT, secret_hash=hashed)
        # Revoked keys count: revoking the last one must not open the service.
        self._grants, self._keyless = grants, self._may_be_keyless and not keys


def _refuse_foreigners(headers: Headers) -> None:
    """Loopback is no guard against a web page in the user's browser, or one that rebinds DNS."""
    host, origin = headers.get(b"host", b""), headers.get(b"origin")
    remedy = "Without API keys the service answers only this machine; see `ugprompt-server keys`."
    if not LOOPBACK_HOST.fullmatch(host):
        raise Refusal(403, "foreign_host", f"The Host header is not a loopback address. {remedy}")
    if origin is not None and origin != b"http://" + host:
        raise Refusal(403, "foreign_origin", f"The request comes from another site. {remedy}")
