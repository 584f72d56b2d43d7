"""Writes the built-in price catalogue from the installed release of the Python package genai-prices.

    pip install --upgrade genai-prices && python3 scripts/prices.py RELEASE_DATE

Only the figures and the rules for matching names are taken. They are written in the shape that the Rust crate reads.
"""

import dataclasses
import datetime
import importlib
import importlib.metadata
import json
import sys
from decimal import Decimal
from pathlib import Path

TARGET = Path(__file__).parent.parent / "crates/assemble/data/catalogue.json"
LEFT_OUT = {"context_window", "deprecated", "description", "extractors", "price_comments", "pricing_urls"}


def plain(value: object) -> object:
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, list):
        return [plain(element) for element in value]
    if isinstance(value, str | int | dict):
        return value
    if dataclasses.is_dataclass(value):
        members = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        members = vars(value)
    return {
        name.removesuffix("_"): plain(member)
        for name, member in members.items()
        if member is not None and name not in LEFT_OUT and not name.startswith("_")
    }


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    date = datetime.date.fromisoformat(sys.argv[1])
    source = f"genai-prices {importlib.metadata.version('genai-prices')}"
    providers = importlib.import_module("genai_prices.data").providers
    # One model on each line keeps the changes between releases readable.
    text = json.dumps(plain(providers), separators=(",", ":")).replace('{"id":', '\n{"id":')
    TARGET.write_text(f'{{"source":"{source}","date":"{date}","providers":{text}}}\n')


if __name__ == "__main__":
    main()
