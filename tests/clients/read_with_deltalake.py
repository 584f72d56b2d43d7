"""Prints a lake's totals as Python's deltalake package reads them."""

import json
import sys

import pyarrow.compute as pc
from deltalake import DeltaTable

SUMS = {
    "spans": "input_tokens",
    "scores": "value",
    "rejects": "line",
    "tasks": "cost_usd",
    "calls": "cost_usd",
}

totals = {}
for name, column in SUMS.items():
    table = DeltaTable(f"{sys.argv[1]}/{name}").to_pyarrow_table(engine="datafusion")
    totals[name] = {"rows": table.num_rows, "sum": pc.sum(table[column]).as_py()}
print(json.dumps(totals))
