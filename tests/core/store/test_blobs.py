import hashlib
import os
import random

import pytest
from obstore.store import from_url
from sqlalchemy import update

from core.store.blobs import DamagedBlobError
from core.store.orphans import collect_orphans
from core.store.settings import Settings
from core.store.store import Store
from core.store.tables import Blob, Job, Model


@pytest.fixture(params=["folder", "s3"])
def store(request, tmp_path, monkeypatch):
    url = (tmp_path / "shared").as_uri()
    if request.param == "s3":
        server = request.getfixturevalue("seaweedfs")
        for name, value in server.variables.items():
            monkeypatch.setenv(name, value)
        url = server.new_storage()
    store = Store(Settings(data_dir=tmp_path / "data", storage_url=url))
    store.database.migrate()
    return store


def age_all(store):
    with store.database.write() as session:
        session.execute(update(Blob).values(written_at=0))


def test_a_file_of_several_parts_comes_back_under_its_hash(store, tmp_path):
    content = random.Random(0).randbytes(12 * 2**20)
    (tmp_path / "upload").write_bytes(content)
    digest = store.blobs.put(tmp_path / "upload")
    assert digest == hashlib.sha256(content).hexdigest()
    assert store.blobs.read(digest) == content
    assert list(store.scratch.iterdir()) == []


def test_damage_is_found_on_reading_and_healed_by_the_next_upload(store):
    digest = store.blobs.put(b"weights")
    storage = from_url(store.settings.storage_url, client_options={"allow_http": True})
    storage.put(digest, b"weighty")
    with pytest.raises(DamagedBlobError, match="damaged"):
        store.blobs.read(digest)
    assert store.blobs.read(store.blobs.put(b"weights")) == b"weights"


def test_only_old_files_that_no_row_names_are_collected(store):
    model, state, orphan, again = store.blobs.put_all([b"model", b"state", b"orphan", b"again"])
    with store.database.write() as session:
        session.add(Model(project_id="default", blob=model))
        session.add(Job(project_id="default", kind="adapt", config={}, state_blob=state))
    age_all(store)
    store.blobs.put(b"again")
    assert collect_orphans(store) == 1
    assert [store.blobs.read(d) for d in (model, state, again)] == [b"model", b"state", b"again"]
    with pytest.raises(DamagedBlobError, match="missing"):
        store.blobs.read(orphan)


def test_an_empty_database_collects_nothing_from_existing_storage(store, tmp_path):
    digest = store.blobs.put(b"precious")
    url = store.settings.storage_url
    mistaken = Store(Settings(data_dir=tmp_path / "new", storage_url=url, orphan_seconds=1e-9))
    mistaken.database.migrate()
    assert collect_orphans(mistaken) == 0
    assert store.blobs.read(digest) == b"precious"


def test_old_scratch_files_are_cleared(store):
    for name in ("old", "new"):
        (store.scratch / name).mkdir()
        (store.scratch / name / "part").touch()
    os.utime(store.scratch / "old", (0, 0))
    collect_orphans(store)
    assert [path.name for path in store.scratch.iterdir()] == ["new"]


def test_a_write_that_a_crash_cut_short_is_cleared(tmp_path):
    store = Store(Settings(data_dir=tmp_path))
    store.database.migrate()
    whole = tmp_path / "blobs" / store.blobs.put(b"whole")
    partial = whole.with_name(f"{whole.name}#1")  # as obstore names it
    partial.touch()
    for path in (whole, partial):
        os.utime(path, (0, 0))
    collect_orphans(store)
    assert list(whole.parent.iterdir()) == [whole]
