"""Writes the same seeded rows into a folder, in many of the forms that pyarrow and polars offer."""
import datetime
import decimal
import os
import random
import sys
import uuid

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

ROWS = 400
r = random.Random(1)
decimal.getcontext().prec = 80
os.chdir(sys.argv[1])


def maybe(make):
    return lambda: None if r.random() < 0.2 else make()


def between(low, high):
    return lambda: r.choice([low, high, r.randint(low, high), r.randint(low, high)])


def digits(precision, scale):
    return lambda: decimal.Decimal(r.randint(1 - 10**precision, 10**precision - 1) // 10 ** r.randrange(precision)).scaleb(-scale)


def several(make):
    return lambda: [make() for _ in range(r.choice([0, 1, 2, 7]))]


def text():
    return "".join(r.choices('ab "\\\né🌍', k=r.choice([0, 1, 5, 13, 150])))


def point():
    return {"x": maybe(between(-9, 9))(), "tags": maybe(several(maybe(text)))()}


POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
COLUMNS = {
    "flag": (pa.bool_(), lambda: r.random() < 0.5),
    "i8": (pa.int8(), between(-128, 127)),
    "u16": (pa.uint16(), between(0, 65535)),
    "i32": (pa.int32(), between(-(2**31), 2**31 - 1)),
    "u32": (pa.uint32(), between(0, 2**32 - 1)),
    "i64": (pa.int64(), between(-(2**63), 2**63 - 1)),
    "u64": (pa.uint64(), between(0, 2**64 - 1)),
    "f32": (pa.float32(), lambda: r.uniform(-1e6, 1e6)),
    "f64": (pa.float64(), lambda: r.choice([r.random(), 1e300, float("inf"), float("nan")])),
    "d9": (pa.decimal128(9, 3), digits(9, 3)),
    "d15": (pa.decimal128(15, 2), digits(15, 2)),
    "d38": (pa.decimal128(38, 18), digits(38, 18)),
    "text": (pa.string(), text),
    "label": (pa.dictionary(pa.int8(), pa.string()), lambda: r.choice(["NA", "", "red", "green"])),
    "bytes": (pa.binary(), lambda: r.randbytes(r.randrange(20))),
    "day": (pa.date32(), between(-25567, 120529)),
    "time": (pa.time64("us"), between(0, 86400 * 10**6 - 1)),
    "wall": (pa.timestamp("ms"), between(-(10**12), 10**12)),
    "instant": (pa.timestamp("ns", "Asia/Kolkata"), between(-(10**18), 10**18)),
    "span": (pa.duration("ms"), between(-(10**12), 10**12)),
    "numbers": (pa.list_(pa.int64()), several(maybe(between(-9, 9)))),
    "grid": (pa.list_(pa.list_(pa.string())), several(maybe(several(text)))),
    "point": (POINT, point),
    "points": (pa.large_list(POINT), several(maybe(point))),
}
# Polars would store these as other types.
MORE = {
    "d70": (pa.decimal256(70, 5), digits(70, 5)),
    "fixed": (pa.binary(3), lambda: r.randbytes(3)),
    "id": (pa.uuid(), lambda: uuid.UUID(int=r.getrandbits(128)).bytes),
    "counts": (pa.map_(pa.string(), pa.float64()), lambda: [(k, maybe(r.random)()) for k in r.sample("abc", r.randrange(4))]),
    "offset": (pa.timestamp("us", "+05:30"), lambda: datetime.datetime(2024, 6, 15, r.randrange(24))),
    "nothing": (pa.null(), lambda: None),
}
table = pa.table({name: pa.array([maybe(make)() for _ in range(ROWS)], t) for name, (t, make) in (COLUMNS | MORE).items()})

small = {"data_page_size": 200, "write_batch_size": 31, "row_group_size": 290}
pq.write_table(table, "default.parquet")
pq.write_table(table, "plain.parquet", use_dictionary=False, compression="none", write_page_checksum=True, **small)
pq.write_table(table, "fallback.parquet", dictionary_pagesize_limit=100, compression="gzip", store_decimal_as_integer=True, **small)
pq.write_table(table.drop_columns("offset"), "int96.parquet", use_deprecated_int96_timestamps=True, compression="brotli")
encodings = dict.fromkeys(["i8", "u32", "i64", "numbers.list.element"], "DELTA_BINARY_PACKED")
encodings |= dict.fromkeys(["f32", "f64", "i32", "d15"], "BYTE_STREAM_SPLIT")
encodings |= {"text": "DELTA_BYTE_ARRAY", "fixed": "DELTA_BYTE_ARRAY", "bytes": "DELTA_LENGTH_BYTE_ARRAY"}
pq.write_table(table, "v2.parquet", data_page_version="2.0", use_dictionary=False, column_encoding=encodings, compression="lz4", **small)

views = table.append_column("view", table["text"].cast(pa.string_view())).append_column("large", table["bytes"].cast(pa.large_binary()))
for name, new, codec in [("plain.arrow", pa.ipc.new_file, None), ("lz4.arrow", pa.ipc.new_file, "lz4"), ("zstd.arrows", pa.ipc.new_stream, "zstd")]:
    with new(name, views.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write_table(views.slice(3), max_chunksize=211)

frame = pl.from_arrow(table.select(list(COLUMNS)))
frame.write_parquet("polars.parquet")
frame.write_ipc("polars.arrow")
frame.write_ipc_stream("polars.arrows", compression="lz4")
