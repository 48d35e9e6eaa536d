"""Compares loaded rows with what pyarrow reads from the same files.

The argument names a JSON list of loads. Each load that differs is printed.
"""
import collections
import decimal
import json
import re
import struct
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq

T = pa.types
NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
decimal.getcontext().prec = 200


def read(path):
    with open(path, "rb") as f:
        mark = f.read(4)
    if mark == b"PAR1":
        unit = "us" if "spark" in path else "ns"  # its dates overflow nanoseconds
        return pq.ParquetFile(path, coerce_int96_timestamp_unit=unit).read()
    return (pa.ipc.open_file if mark == b"ARRO" else pa.ipc.open_stream)(path).read_all()


def plain(t):
    """The type of the values, whatever their encoding."""
    if isinstance(t, pa.BaseExtensionType) and t.extension_name != "arrow.uuid":
        return plain(t.storage_type)
    return plain(t.value_type) if T.is_dictionary(t) or T.is_run_end_encoded(t) else t


def is_list(t):
    return any(f(t) for f in (T.is_list, T.is_large_list, T.is_fixed_size_list, T.is_list_view, T.is_large_list_view))


def is_binary(t):
    return any(f(t) for f in (T.is_binary, T.is_large_binary, T.is_fixed_size_binary, T.is_binary_view))


def real(x, t):
    return repr(float(x) if T.is_float64(t) else struct.unpack("f", struct.pack("f", float(x)))[0])


def member(v, in_json):
    """The value of a union, which becomes JSON or text."""
    if isinstance(v, bytes):
        return "\\x" + v.hex() if in_json else v.decode("utf-8", "surrogateescape")
    if re.fullmatch(r"-?\d+\.\d+", str(v)):
        return real(v, pa.float32())
    return v if v is None or isinstance(v, str) else str(v).lower()


def expected(s, tick):
    """A scalar in the form that is compared. Times are cut to ticks of that many nanoseconds."""
    t = s.type
    if not s.is_valid:
        return None
    if T.is_union(t):
        return member(s.value.as_py(), tick > 1)
    if plain(t) != t:
        return expected(s.value, tick)
    if T.is_map(t):
        return sorted(([expected(e[0], tick), expected(e[1], tick)] for e in s.values), key=repr)
    if is_list(t):
        return [expected(e, tick) for e in s.values]
    if T.is_struct(t):
        return [expected(s[i], tick) for i in range(t.num_fields)]
    if T.is_date(t):
        return s.value * (86400 * 10**9 if T.is_date32(t) else 10**6)
    if T.is_timestamp(t) or T.is_time(t):
        return s.value * NANOS[t.unit] // tick
    if T.is_duration(t):
        return [0, 0, int(decimal.Decimal(s.value * NANOS[t.unit]) / tick)]
    if T.is_interval(t):
        months, whole_days, ms, ns = (getattr(s.value, part, 0) for part in ("months", "days", "milliseconds", "nanoseconds"))
        return [months, whole_days, int(decimal.Decimal(ms * 10**6 + ns) / tick)]
    if T.is_floating(t):
        return real(s.as_py(), t)
    if T.is_decimal(t):
        return str(s.as_py().normalize())
    return s.as_py()


def days(year, month, day):
    year, month = year - (month < 3), (month + 9) % 12
    return 365 * year + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - 719469


def nanos(text):
    m = re.fullmatch(r"(?:(-?\d+)-(\d\d)-(\d\d))?[T ]?(?:(\d+):(\d\d):([\d.]+))?(?:Z|\+00:00)?( BC)?", text)
    year, month, day = (int(n) for n in m.groups()[:3]) if m[1] else (1970, 1, 1)
    seconds = int(m[4]) * 3600 + int(m[5]) * 60 + decimal.Decimal(m[6]) if m[4] else 0
    return int((days(1 - year if m[7] else year, month, day) * 86400 + seconds) * 10**9)


def interval(text, tick):
    date, _, time = text[1:].partition("T")
    d, t = (collections.defaultdict(int, {u: decimal.Decimal(n) for n, u in re.findall(r"([-\d.]+)(\w)", p)}) for p in (date, time))
    return [int(12 * d["Y"] + d["M"]), int(d["D"]), int((3600 * t["H"] + 60 * t["M"] + t["S"]) * decimal.Decimal(10**9) / tick)]


def parse(text):
    return json.loads(text, parse_float=decimal.Decimal, parse_int=decimal.Decimal, object_pairs_hook=list)


def stored(v, t, tick, in_json):
    """A value from a database's JSON in the form that is compared."""
    t = plain(t)
    if v is None:
        return None
    if T.is_union(t):
        return member(v, in_json)
    if T.is_nested(t) and isinstance(v, str):
        v, in_json = parse(v), True
    if T.is_map(t):
        return sorted(([stored(k, t.key_type, tick, in_json), stored(e, t.item_type, tick, in_json)] for k, e in v), key=repr)
    if is_list(t):
        return [stored(e[0] if isinstance(e, tuple) else e, t.value_type, tick, in_json) for e in v]
    if T.is_struct(t):
        return [stored(dict(v)[f.name], f.type, tick, in_json) for f in t]
    if T.is_date(t):
        return nanos(v)
    if T.is_timestamp(t) or T.is_time(t):
        return nanos(v) // tick
    if T.is_duration(t) or T.is_interval(t):
        return interval(v, tick)
    if T.is_floating(t):
        return real(v, t)
    if T.is_decimal(t):
        return str(decimal.Decimal(v).normalize())
    if T.is_integer(t):
        return int(v)
    if is_binary(t):
        return bytes.fromhex(v[2:]) if in_json else v.encode("utf-8", "surrogateescape")
    return uuid.UUID(v) if isinstance(t, pa.BaseExtensionType) else v


def compare(load):
    table, postgres = read(load["File"]), load["Postgres"]
    tick = 1000 if postgres else 1
    with open(load["Rows"], encoding="utf-8", errors="surrogateescape", newline="\n") as f:
        rows = [[value for _, value in parse(line)] for line in f if line.strip()]
    if len(rows) + load["Rejected"] != table.num_rows:
        return f"{len(rows)} rows and {load['Rejected']} rejects, but the file has {table.num_rows}"
    want = collections.Counter(map(repr, zip(*([expected(s, tick) for s in column] for column in table.columns))))
    got = collections.Counter(repr(tuple(stored(v, f.type, tick, postgres) for v, f in zip(row, table.schema))) for row in rows)
    for row in got - want:
        return f"stored {row:.1500}, which the file lacks; it has {next(iter(want - got)):.1500}"
    return None


with open(sys.argv[1], encoding="utf-8") as listing:
    for each in json.load(listing):
        try:
            difference = compare(each)
        except (pa.ArrowException, KeyError) as error:
            print(f"{each['File']}\tunread\t{error!r:.200}")
        else:
            if difference:
                print(f"{each['File']}\tdiffers\t{difference!a}")
