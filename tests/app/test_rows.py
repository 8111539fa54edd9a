from datetime import timedelta

from sqlalchemy import event, insert

from app.rows import Rows
from core.store.tables import DEFAULT_PROJECT, Job, now


def add_jobs(store, count):
    """Each moment is shared by seven jobs."""
    start, common = now(), {"project_id": DEFAULT_PROJECT, "kind": "adapt", "config": {}}
    jobs = [
        common | {"id": f"job_{n:05}", "created_at": start + timedelta(microseconds=n // 7)}
        for n in range(count)
    ]
    with store.database.write() as session:
        session.execute(insert(Job), jobs)
    return [job["id"] for job in reversed(jobs)]


def test_pages_hold_every_row_once_newest_first_though_rows_go_meanwhile(store):
    expected, rows = add_jobs(store, 100), Rows(store, DEFAULT_PROJECT)
    seen, after = [], None
    for _ in range(10):
        page, after = rows.page(Job, 10, after)
        seen += [job.id for job in page]
        with store.database.write() as session:
            session.delete(session.get(Job, page[-1].id))
    assert (seen, after) == (expected, None)


def test_a_page_of_ten_thousand_jobs_is_read_from_the_index_without_sorting(store):
    add_jobs(store, 10_000)
    rows, engine, queries = Rows(store, DEFAULT_PROJECT), store.database.engine, []
    with engine.begin() as connection:
        connection.exec_driver_sql("ANALYZE")
    _, after = rows.page(Job, 500, None)
    event.listen(engine, "before_cursor_execute", lambda *call: queries.append(call[2:4]))
    rows.page(Job, 50, after)
    query, parameters = queries[-1]
    explain = "EXPLAIN QUERY PLAN" if store.database.embedded else "EXPLAIN"
    with engine.connect() as connection:
        plan = str(connection.exec_driver_sql(f"{explain} {query}", parameters).all())
    assert "ix_jobs_listing" in plan
    assert "Sort" not in plan
    assert "TEMP B-TREE" not in plan
