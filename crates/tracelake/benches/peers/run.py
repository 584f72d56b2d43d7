"""Runs steps of a peer's SQL file in the current folder, and prints each one's time and last rows as a line of JSON.

run.py ENGINE plain|messy INPUT STEP...
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

Rows = list[list[object]]
QUIRK = " -- quirk"


def connect(engine: str) -> Callable[[str], Rows]:
    if engine == "duckdb":
        connection = importlib.import_module("duckdb").connect(config={"autoinstall_known_extensions": False})
        connection.execute("SET enable_progress_bar = false")
        return lambda query: [list(row) for row in connection.execute(query).fetchall()]
    session = importlib.import_module("chdb.session").Session()
    return lambda query: [json.loads(line) for line in str(session.query(query, "JSONCompactEachRow")).splitlines()]


def main(engine: str, traffic: str, source: str, *wanted: str) -> None:
    lines = Path(__file__).with_name(f"{engine}.sql").read_text().splitlines()
    kept = [line.removesuffix(QUIRK) for line in lines if traffic == "messy" or not line.endswith(QUIRK)]
    sections = "\n".join([*kept, ""]).replace("{input}", source).split("-- step ")
    steps = {name: body.split(";\n")[:-1] for name, body in (section.split("\n", 1) for section in sections[1:])}
    run = connect(engine)
    for statement in steps["prepare"]:
        run(statement)
    for step in wanted:
        started, cpu_started = time.perf_counter(), time.process_time()
        results = [run(statement) for statement in steps[step]]
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        print(json.dumps({"seconds": seconds, "cpu_seconds": cpu_seconds, "results": results}))


main(*sys.argv[1:])
