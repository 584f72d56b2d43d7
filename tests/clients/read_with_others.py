"""Runs the recipes in the manual on the lake in the present folder, and prints the spend that each finds."""

import json
import re
import sys
from pathlib import Path

manual = Path(sys.argv[1]).read_text()
names = {}
exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)  # noqa: S102 - the recipes are what is tested.
frames = [names["with_pandas"], names["with_polars"], names["with_duckdb"], names["with_clickhouse"]]
print(json.dumps([float(frame["cost_usd"].sum()) for frame in frames]))
