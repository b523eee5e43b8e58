"""Writes types.parquet with pyarrow, so that the reader is tested on another writer's file.

Run it with an interpreter that has pyarrow.
"""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq

DAY = datetime(2024, 2, 1)
COLUMNS = {
    "id": (pa.string(), ["007", "'=x", "Total", "last"]),
    "y": (pa.int8(), [1, 0, None, 1]),
    "single": (pa.float32(), [0.1, None, 2.5, 1]),
    "double": (pa.float64(), [1.234, float("nan"), -1e300, 1]),
    "unsigned": (pa.uint64(), [2**64 - 1, 0, None, 1]),
    "money": (pa.decimal128(9, 2), [Decimal("-0.05"), Decimal("1234.50"), None, 1]),
    "wide": (pa.decimal128(38, 10), [12, -3, None, 1]),
    "town": (pa.dictionary(pa.int8(), pa.string()), ["Köln", None, "Bonn", "Köln"]),
    "list": (pa.list_(pa.int32()), [[1, 2], [], None, [3]]),
    "vip": (pa.bool_(), [True, False, None, None]),
    "day": (pa.date32(), [DAY.date(), date.max, None, None]),
    "moment": (pa.timestamp("us"), [DAY.replace(hour=12, minute=30), None, DAY, None]),
    "nanos": (pa.timestamp("ns"), [DAY, datetime(1969, 12, 31, 23, 59, 59, 500_000), None, None]),
    "key": (pa.uuid(), [UUID(int=255).bytes, None, None, None]),
    "blob": (pa.binary(), [b"\xff", None, None, None]),
    "empty": (pa.null(), [None] * 4),
    "__index_level_0__": (pa.int64(), [5, 6, 8, 9]),
}
CODECS = ["snappy", "gzip", "zstd", "lz4", "brotli", "none"]

pq.write_table(
    pa.table({name: pa.array(values, kind) for name, (kind, values) in COLUMNS.items()}),
    Path(__file__).with_name("types.parquet"),
    row_group_size=3,
    compression={name: CODECS[at % len(CODECS)] for at, name in enumerate(COLUMNS)},
    store_schema=False,
    write_statistics=False,
)
