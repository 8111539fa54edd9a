"""API keys as rows. Only their hashes are stored."""

import hashlib
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import select, update

from core.store.store import Store
from core.store.tables import DEFAULT_PROJECT, Key, Project, now

FIRST_KEY_FILE = "api-key"


def hash_of(secret: bytes) -> str:
    """A fast hash is enough: a secret is 256 random bits, not a password."""
    return hashlib.sha256(secret).hexdigest()


def create_key(store: Store, project: str, name: str | None, predict_only: bool) -> tuple[Key, str]:
    key, secret = _new_key(project, name, predict_only)
    with store.database.write() as session:
        session.execute(store.database.insert(Project).values(id=project).on_conflict_do_nothing())
        session.add(key)
    return key, secret


def list_keys(store: Store) -> Sequence[Key]:
    with store.database.read() as session:
        return session.scalars(select(Key).order_by(Key.created_at)).all()


def revoke_key(store: Store, key_id: str) -> bool:
    revoke = update(Key).filter_by(id=key_id, revoked_at=None).values(revoked_at=now())
    with store.database.write() as session:
        return session.scalar(revoke.returning(Key.id)) is not None


def ensure_first_key(store: Store) -> Path | None:
    """Makes a key if there has never been one, and returns the file with it, if that is here."""
    path = store.settings.data_dir.resolve() / FIRST_KEY_FILE
    with store.database.write() as session:
        # Replicas that start together make one key between them.
        session.get_one(Project, DEFAULT_PROJECT, with_for_update=True)
        if session.scalar(select(Key.id).limit(1)) is None:
            key, secret = _new_key(DEFAULT_PROJECT, "first start", predict_only=False)
            # Before the commit, or a failed write would leave a key that nobody can read.
            with open(path, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(secret, file=file)
            session.add(key)
    return path if path.exists() else None


def _new_key(project: str, name: str | None, predict_only: bool) -> tuple[Key, str]:
    secret = f"ugp_{secrets.token_urlsafe(32)}"
    hashed = hash_of(secret.encode())
    return Key(project_id=project, name=name, secret_hash=hashed, predict_only=predict_only), secret
