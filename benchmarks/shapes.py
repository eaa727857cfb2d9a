"""The tables that are measured, and the queries that make up their rows."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Shape:
    name: str
    columns: dict[str, str]  # name to type
    rows: int
    # An integer column that is never negative and comes before any quoted field. The rejects and
    # upsert suites alter it.
    integer: str
    # A select list over the row number `i`. None for flights, which is a real file.
    generator: str | None = None
    key: str | None = None
    null: str = ""

    def create(self, table: str, *constraints: str) -> str:
        parts = [f"{name} {sql_type}" for name, sql_type in self.columns.items()]
        return f"CREATE TABLE {table} ({', '.join([*parts, *constraints])})"

    @property
    def csv_options(self) -> str:
        return f"FORMAT csv, HEADER, NULL '{self.null}'"


def _one_of(*choices: str) -> str:
    return f"('{{{','.join(choices)}}}'::text[])[random(1, {len(choices)})]"


def _prose(shortest: int, longest: int) -> str:
    """Cuts text from a long passage, as TPC-H's generator does."""
    passage = (
        "carefully final deposits sleep quickly above the regular accounts, and even packages "
        'haggle along the "express" requests. bold pinto beans wake slyly; ironic theodolites '
        "boost across the pending foxes, while silent platelets nag about the unusual ideas. "
    )
    text = passage * (2 + longest // len(passage))
    return f"substr('{text}', random(1, {len(passage)}), random({shortest}, {longest}))"


def _reading(low: int, high: int, decimals: int) -> str:
    return f"random({low * 10**decimals}, {high * 10**decimals}) / 1e{decimals}::float8"


# Instruments report a few decimals; values computed from them have all 17 digits.
_READINGS = {
    "temperature": _reading(-20, 45, 2),
    "humidity": _reading(0, 100, 2),
    "pressure": _reading(950, 1050, 3),
    "voltage": _reading(210, 250, 3),
    "current": _reading(0, 16, 4),
    "vibration": _reading(-2, 2, 6),
    "latitude": _reading(-90, 90, 6),
    "longitude": _reading(-180, 180, 6),
    "load": "random()",
    "drift": "random() * 200 - 100",
}

SENSORS = Shape(
    name="sensors",
    columns={"time": "timestamptz", "device": "int"} | dict.fromkeys(_READINGS, "float8"),
    rows=3_000_000,
    integer="device",
    key="time",
    generator=f"""
        timestamptz '2025-01-01' + i * interval '10 ms', i % 1000, {", ".join(_READINGS.values())}
    """,
)

LINEITEM = Shape(
    name="lineitem",
    columns={
        "l_orderkey": "bigint",
        "l_partkey": "int",
        "l_suppkey": "int",
        "l_linenumber": "int",
        "l_quantity": "numeric(15,2)",
        "l_extendedprice": "numeric(15,2)",
        "l_discount": "numeric(15,2)",
        "l_tax": "numeric(15,2)",
        "l_returnflag": "char(1)",
        "l_linestatus": "char(1)",
        "l_shipdate": "date",
        "l_commitdate": "date",
        "l_receiptdate": "date",
        "l_shipinstruct": "char(25)",
        "l_shipmode": "char(10)",
        "l_comment": "varchar(44)",
    },
    rows=2_000_000,
    integer="l_suppkey",
    generator=f"""
        i / 4 + 1, random(1, 200000), random(1, 10000), i % 4 + 1,
        random(1, 50), random(90000, 10495000) * 0.01, random(0, 10) * 0.01, random(0, 8) * 0.01,
        {_one_of("A", "N", "R")}, {_one_of("F", "O")},
        date '1992-01-02' + random(0, 2525),
        date '1992-01-31' + random(0, 2465),
        date '1992-01-04' + random(0, 2553),
        {_one_of("DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN")},
        {_one_of("REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB")},
        replace({_prose(10, 43)}, '"', '-')
    """,
)

EVENTS = Shape(
    name="events",
    columns={
        "id": "uuid",
        "time": "timestamptz",
        "account": "int",
        "message": "text",
        "payload": "jsonb",
    },
    rows=1_000_000,
    integer="account",
    key="id",
    generator=f"""
        md5(i::text)::uuid,
        timestamptz '2025-01-01' + (i + random()) * interval '1 second',
        random(1, 1000000),
        {_prose(100, 400)},
        jsonb_build_object(
            'action', {_one_of("view", "click", "search", "purchase")},
            'city', {_one_of("Zürich", "São Paulo", "Osaka", "Nairobi", "Toronto")},
            'path', '/items/' || random(1, 100000),
            'millis', random(1, 5000),
            'mobile', random() < 0.6)
    """,
)

FLIGHTS = Shape(
    name="flights",
    columns={
        "year": "int",
        "month": "int",
        "day": "int",
        "dep_time": "int",
        "sched_dep_time": "int",
        "dep_delay": "int",
        "arr_time": "int",
        "sched_arr_time": "int",
        "arr_delay": "int",
        "carrier": "text",
        "flight": "int",
        "tailnum": "text",
        "origin": "text",
        "dest": "text",
        "air_time": "int",
        "distance": "int",
        "hour": "int",
        "minute": "int",
        "time_hour": "timestamptz",
    },
    rows=336_776,
    integer="month",
    null="NA",
)

# As a survey or a table of features has them: mostly small numbers.
_FEATURES = [
    *[("int", "random(0, 9999)")] * 5,
    *[("float8", _reading(-100, 100, 3))] * 4,
    ("text", _one_of("yes", "no", "unsure")),
] * 50

WIDE = Shape(
    name="wide",
    columns={f"c{number}": sql_type for number, (sql_type, _) in enumerate(_FEATURES)},
    rows=60_000,
    integer="c0",
    generator=", ".join(value for _, value in _FEATURES),
)

ORDERS = Shape(
    name="orders",
    columns={
        "id": "bigint",
        "status": "text",
        "country": "varchar(2)",
        "amount": "numeric(12,2)",
        "ordered": "date",
        "shipped": "date",
    },
    rows=5_000_000,
    integer="id",
    generator=f"""
        i, {_one_of("open", "paid", "shipped", "returned")}, {_one_of("DE", "FR", "JP", "US")},
        CASE WHEN random() < 0.9 THEN random(100, 999999) * 0.01 END,
        date '2020-01-01' + random(0, 2000),
        CASE WHEN random() < 0.6 THEN date '2020-01-03' + random(0, 2000) END
    """,
)

SESSIONS = Shape(
    name="sessions",
    columns={
        "id": "bigint",
        "client": "inet",
        "device": "macaddr",
        "during": "tstzrange",
        "is_mobile": "boolean",
        "path": "text",
    },
    rows=2_000_000,
    integer="id",
    generator="""
        i, inet '10.0.0.0' + random(0, 16000000), substr(md5(i::text), 1, 12)::macaddr,
        tstzrange(timestamptz '2025-01-01' + i * interval '1 s',
                  timestamptz '2025-01-01' + (i + random(1, 900)) * interval '1 s'),
        random() < 0.6, '/items/' || random(1, 100000)
    """,
)

DOCUMENTS = Shape(
    name="documents",
    columns={"id": "bigint", "body": "text"},
    rows=40_000,
    integer="id",
    generator=f"i, {' || i || '.join([_prose(100, 300)] * 25)}",
)

EMBEDDINGS = Shape(
    name="embeddings",
    columns={"id": "bigint", "embedding": "vector(768)"},
    rows=100_000,
    integer="id",
    generator="""
        i, (SELECT array_agg(random_normal(0, 0.04)) FROM generate_series(i, i + 767))::vector
    """,
)

PARCELS = Shape(
    name="parcels",
    columns={"id": "bigint", "outline": "geometry(Polygon,4326)"},
    rows=1_000_000,
    integer="id",
    generator="""
        i, ST_Buffer(ST_Point(random() * 20, 40 + random() * 20, 4326), random(1, 99) * 1e-5, 2)
    """,
)

FEW_EMBEDDINGS = replace(EMBEDDINGS, name="few-embeddings", rows=10_000)
FEW_SENSORS = replace(SENSORS, rows=100)
HALF_LINEITEM = replace(LINEITEM, rows=1_000_000)

SHAPES = {shape.name: shape for shape in (SENSORS, LINEITEM, EVENTS, FLIGHTS)}
