"""Queries a lake of three tasks with psycopg. The arguments are its address, and a query that never ends."""

import contextlib
import sys
import threading
from datetime import UTC, date, datetime, timedelta

import psycopg

connection = psycopg.connect(sys.argv[1], user="anyone", password="reader")
START = datetime(2026, 11, 2, 9, tzinfo=UTC)


def check(query, parameters, expected):
    for options in [{}, {"binary": True}, {"prepare": True}]:
        found = connection.execute(query, parameters, **options).fetchall()
        assert found == expected, (query, options, found)


def refusal(query):
    try:
        connection.execute(query)
    except psycopg.Error as error:
        connection.rollback()
        return f"{error.sqlstate} {error}"
    raise AssertionError(f"{query} was not refused")


check(
    "SELECT cost_usd, success, start_time, spans, user_id FROM tasks WHERE agent = %s",
    ["=b'; --"],
    [(4.0, True, START, 1, None)],
)
for condition, value, tasks in [
    ("cost_usd > %s", 1, 2),
    ("cost_usd > %s", 2.5, 1),
    ("spans < %s", 1.5, 3),
    ("success = %s", False, 1),
    ("start_time >= %s", START, 3),
    ("start_time > %s", START, 0),
    ("start_time > %s", "2026-11-02", 3),
    ("start_time < %s", date(2026, 11, 3), 3),
    ("start_time + %s > TIMESTAMP '2026-11-02 09:30:00'", timedelta(hours=1), 3),
    ("agent = %s", None, 0),
    ("agent LIKE %s", "=%", 1),
    ("agent = ANY(%s)", ["a", "z"], 2),
    ("attributes ->> 'tenant' = %s", "acme", 3),
    ("attributes ->> %s = 'acme'", "tenant", 3),
    ("attributes::jsonb ->> 'tenant' = %s", "acme", 3),
]:
    check(f"SELECT count(*) FROM tasks WHERE {condition}", [value], [(tasks,)])
check("SELECT %s, %s + 1, attributes -> 'tenant' FROM tasks LIMIT %s", ["x", 41, 1], [("x", 42, "acme")])
check("SELECT (SELECT count(*) FROM tasks WHERE agent = %s)", ["a"], [(2,)])
check("SELECT (SELECT count(*) FROM spans s WHERE s.trace_id = t.trace_id) FROM tasks t", [], [(1,)] * 3)
check("SELECT count(*) FROM tasks t JOIN calls c USING (trace_id) WHERE step = 1", [], [(3,)])
check("SELECT count(*) FROM tasks WHERE agent IN (SELECT agent FROM tasks WHERE agent <> 'search_path')", [], [(3,)])
# What Grafana asks first.
check("SELECT current_setting('server_version_num')::int / 100 AS version", [], [(1600,)])
assert connection.execute("SELECT version()").fetchone()[0].startswith("PostgreSQL 16")

assert "only reads" in refusal("CREATE TABLE t (n INT)")
assert "only reads" in refusal("COPY tasks TO 'tasks.csv'")
assert "cannot set" in refusal("SET datafusion.execution.batch_size = 1")
assert "always UTC" in refusal("SET TIME ZONE 'Europe/Berlin'")
assert "always UTC" in refusal("SET TIME ZONE 'UTC+5'")
assert "limit of 100000 rows" in refusal("SELECT * FROM range(100001)")
assert "out of range" in refusal("SELECT arrow_cast(9000000000000000000, 'Timestamp(Microsecond, None)')")
assert "out of range" in refusal("SELECT arrow_cast(9000000000000000000, 'Duration(Second)')")
check("SELECT start_time - TIMESTAMP '2026-11-02 08:00:00' FROM tasks LIMIT 1", [], [(timedelta(hours=1),)])

connection.rollback()
with connection.transaction():
    with contextlib.suppress(psycopg.Error), connection.transaction():
        connection.execute("SELECT nothing")
    assert connection.info.transaction_status == psycopg.pq.TransactionStatus.INTRANS

finished = threading.Event()


def keep_cancelling():
    while not finished.wait(1):
        connection.cancel()


canceller = threading.Thread(target=keep_cancelling)
canceller.start()
cancelled = refusal(sys.argv[2])
finished.set()
canceller.join()
assert cancelled.startswith("57014") and "time limit" not in cancelled, cancelled
check("SELECT count(*) FROM tasks", [], [(3,)])
connection.execute("SET statement_timeout = '3s'")
assert "time limit of 3s" in refusal(sys.argv[2])
