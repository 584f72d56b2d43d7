"""Copies each Parquet file that it is given to NAME.copy, through Arrow's C++ reader and in the plainest encoding."""

import sys

import pyarrow.parquet as pq

for path in sys.argv[1:]:
    pq.write_table(pq.ParquetFile(path).read(), f"{path}.copy", use_dictionary=False, compression="none")
