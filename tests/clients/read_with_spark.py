"""Runs the manual's recipe for Spark on the lake in the present folder, and prints the spend and some figures of calls."""

import json
import re
import sys
from pathlib import Path

from pyspark.sql import SparkSession

manual, jars = Path(sys.argv[1]).read_text(), Path(sys.argv[2])
settings = {
    "spark.jars": ",".join(str(jar) for jar in jars.glob("*.jar")),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
}
spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
recipe = re.search(r"In Spark, use `(.*?)`", manual)[1]
tasks = eval(recipe, {"spark": spark, "folder": Path("lake/tasks").resolve()})
calls = eval(recipe, {"spark": spark, "folder": Path("lake/calls").resolve()})
figures = [
    "count(DISTINCT span_id)",
    "max(span_id)",
    "sum(cache_read_tokens)",
    "sum(cache_read_tokens * cache_read_price) / 1e6",
]
spend = tasks.groupBy().sum("cost_usd").first()[0]
print(json.dumps([spend, calls.selectExpr(*figures).first()]))
