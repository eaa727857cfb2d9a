"""Geometries into PostGIS, as Shapely and GeoPandas give and save them."""

import random
import struct

import psycopg
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import headrace
from support import loaded, refused, use_clients

use_clients()

import geopandas  # noqa: E402
import shapely  # noqa: E402

SHAPES = [
    "POINT(1 2)",
    "POINT(1 2 3)",
    "POINT EMPTY",
    "LINESTRING(0 0,1 1.5)",
    "LINESTRING EMPTY",
    "POLYGON((0 0,4 0,4 4,0 0),(1 1,2 1,2 2,1 1))",
    "MULTIPOINT(1 2,3 4)",
    "MULTIPOLYGON(((0 0 1,4 0 1,4 4 1,0 0 1)))",
    "GEOMETRYCOLLECTION(POINT(1 2),GEOMETRYCOLLECTION(LINESTRING(0 0,1 1)))",
]
# A plate carrée about the 7th meridian, which has no code.
UNNAMED = "+proj=eqc +lon_0=7.123 +datum=WGS84"


@pytest.fixture
def db(extended):
    return extended


def stored(db):
    return [text for (text,) in db.rows("SELECT ST_AsEWKT(g) FROM t ORDER BY id")]


def frame(crs="EPSG:3857"):
    shapes = [*shapely.from_wkt(SHAPES), None]
    return geopandas.GeoDataFrame({"id": range(len(shapes)), "g": shapes}, geometry="g", crs=crs)


def with_srid(srid):
    return [*(f"SRID={srid};{shape}" if srid else shape for shape in SHAPES), None]


@pytest.mark.parametrize("flavor", ["iso", "extended"])
@pytest.mark.parametrize("byte_order", [0, 1])
def test_wkb_loads_in_binary(into, db, caplog, flavor, byte_order):
    db.execute("CREATE TABLE t (id int, g geometry)")
    wkb = shapely.to_wkb(shapely.from_wkt(SHAPES), flavor=flavor, byte_order=byte_order)
    caplog.set_level(1, "headrace")
    into(enumerate(wkb), trace_level=5)
    assert stored(db) == SHAPES
    [statement] = [r.message for r in caplog.records if "FROM STDIN" in r.message]
    assert "FORMAT binary" in statement


@pytest.mark.parametrize("kind", ["geometry", "geography", "geometry(Geometry, 4326)"])
@pytest.mark.parametrize("upserts", [False, True])
def test_damaged_values_fare_as_their_text_does(into, db, kind, upserts):
    chance = random.Random(6)
    whole = shapely.to_wkb(shapely.from_wkt(SHAPES))

    def damaged():
        wkb = bytearray(chance.choice(whole))
        place = chance.randrange(1, len(wkb))
        wkb[place : place + chance.choice([1, 1, 1, 99])] = chance.choice(
            [b"", b"\1", b"\2", b"\4"]
        )
        return bytes(wkb)

    open_ring = struct.pack("<BIII8d", 1, 3, 1, 4, 0, 0, 1, 0, 1, 1, 0, 1)
    values = [*whole, open_ring, whole[0] + b"\0", *(damaged() for _ in range(250))]
    texts = [value.hex() for value in values]
    texts += [
        "POINT(1 2)",
        "SRID=4326;POINT (-1.5 .5)",
        "POINT(1. 2)",
        "POINT(1)",
        "POINT(- 1)",
        "x",
    ]
    db.execute(f"CREATE TABLE t (id int PRIMARY KEY, g {kind}); CREATE TABLE u (LIKE t)")
    with db.connect() as connection:
        for number, text in enumerate(texts):
            try:
                with connection.cursor().copy("COPY u FROM STDIN") as copy:
                    copy.write_row((number, text))
            except psycopg.Error:
                continue
    wanted = db.texts("u")
    assert 40 < len(wanted) < len(texts) - 40
    as_bytes = [*values, *(text.encode() for text in texts[len(values) :])]
    for given in (texts, as_bytes):
        db.execute("DELETE FROM t")
        into(enumerate(given), max_errors=999, **({"upsert_key": "id"} if upserts else {}))
        assert db.texts() == wanted


def saved(version):
    def save(data, path):
        data.to_parquet(path, schema_version=version)
        return path

    return save


FORMS = {
    "frame": lambda data, _: data,
    "with odd objects": lambda data, _: data.assign(id=data["id"].astype(object)),
    "GeoArrow": lambda data, _: pa.table(data.to_arrow()),
    "GeoParquet 1.0": saved("1.0.0"),
    "GeoParquet 1.1": saved("1.1.0"),
    "a table read from it": lambda data, path: pq.read_table(saved("1.0.0")(data, path)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_the_coordinate_system_arrives(into, db, tmp_path, form):
    path = tmp_path / "in.parquet"
    for crs, srid in (("EPSG:3857", 3857), ("OGC:CRS84", 4326), (None, 0)):
        db.execute("DROP TABLE IF EXISTS t")
        into(form(frame(crs), path), create=True)
        assert db.types() == ["bigint", "geometry"]
        assert stored(db) == with_srid(srid)

    for kind in ("geometry(Geometry, 4326)", "geography"):
        db.execute(f"DROP TABLE t; CREATE TABLE t (id int, g {kind})")
        with pytest.raises(headrace.Error, match=r"SRID \(3857\)|lon/lat"):
            into(form(frame()[:1], path))
        with pytest.raises(headrace.InputError, match="has no code"):
            into(form(frame(UNNAMED)[:1], path))
        into(form(frame(UNNAMED)[:1], path), column_format={"g": "raw"})
        into(form(frame(None)[:1], path))
        assert stored(db) == ["SRID=4326;POINT(1 2)"] * 2


def test_geoparquet_has_longitudes_unless_it_says_otherwise(load, db, tmp_path):
    geo = '{"columns": {"g": {"encoding": "WKB", "edges": "spherical"}}}'
    table = pa.table({"id": [1], "g": [shapely.Point(1, 2).wkb]}, metadata={"geo": geo})
    pq.write_table(table, tmp_path / "in.parquet")
    loaded(load(tmp_path / "in.parquet", "--target", "t", "--create"))
    assert (db.types(), stored(db)) == (["bigint", "geography"], ["SRID=4326;POINT(1 2)"])
    db.execute("DROP TABLE t; CREATE TABLE t (id int, g geometry(Point, 3857))")
    refused(load(tmp_path / "in.parquet", "--target", "t"), "line 1", "SRID (4326)")


class WkbType(pa.ExtensionType):
    def __init__(self, described):
        self.described = described
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self):
        return self.described

    @classmethod
    def __arrow_ext_deserialize__(cls, _, described):
        return cls(described)


def test_parquets_own_geometry_type_is_read(into, db, tmp_path):
    kind = WkbType(b'{"crs": "EPSG:25832"}')
    table = pa.table({"id": [1], "g": kind.wrap_array(pa.array([shapely.Point(1, 2).wkb]))})
    pq.write_table(table, tmp_path / "in.parquet", store_schema=False)
    assert "Geometry" in str(pq.ParquetFile(tmp_path / "in.parquet").schema)
    into(tmp_path / "in.parquet", create=True)
    assert stored(db) == ["SRID=25832;POINT(1 2)"]


def test_the_coordinate_system_passes_through_operators(db):
    db.execute("CREATE TABLE t (id int, g geometry)")
    for operator in (pa.record_batch, list):
        db.execute("DELETE FROM t")
        graph = headrace.Graph()
        graph.read(frame()).then(operator).to(headrace.Postgres("t", db.conninfo))
        graph.run()
        assert stored(db) == with_srid(3857)


def test_shapely_objects_and_series_keep_their_srid(into, db):
    point = shapely.Point(1, 2)
    into([{"id": 1, "g": point}, {"id": 2, "g": shapely.set_srid(point, 4326)}], create=True)
    into({"id": [3], "g": geopandas.GeoSeries([point], crs=3857)})
    assert stored(db) == ["POINT(1 2)", "SRID=4326;POINT(1 2)", "SRID=3857;POINT(1 2)"]


def test_without_postgis_a_new_column_keeps_the_bytes(into, db):
    db.execute("DROP EXTENSION postgis")
    into(frame()[:1], create=True)
    assert db.table() == [(0, shapely.Point(1, 2).wkb)]


def test_no_way_drops_the_coordinate_system(into, load, db, tmp_path):
    db.execute("CREATE TABLE t (id int, g geometry(Point, 4326))")
    paths = [saved("1.0.0")(frame(crs)[:1], tmp_path / f"{crs}.parquet") for crs in (4326, 3857)]
    rejects = tmp_path / "rejects.jsonl"
    assert into(paths[1], max_errors=1, reject_file=rejects).rows_rejected == 1
    refused(load(rejects, "--format", "rejects", "--target", "t"), "SRID (3857)")
    with pytest.raises(headrace.Error, match="3857"):
        into(frame()[:1], schema={"id": "int32", "g": "bytes"})
    with pytest.raises(headrace.InputError, match="different coordinate systems"):
        into(pyarrow.dataset.dataset(paths))
    graph = headrace.Graph()
    rows = graph.read(paths[1]).then(lambda batch: batch.with_columns({"g": batch["g"]}))
    rows.to(headrace.Postgres("t", db.conninfo))
    with pytest.raises(headrace.Error, match="3857"):
        graph.run()
    assert stored(db) == []
    into(pyarrow.dataset.dataset(paths[:1] * 2))
    assert stored(db) == ["SRID=4326;POINT(1 2)"] * 2


def test_sql_sees_the_coordinate_system(into, db):
    db.execute("CREATE TABLE t (id int, g geometry(Point, 4326))")
    into([{"id": 1, "g": "POINT(1 2)"}], where="ST_SRID(g) = 4326")
    metres = geopandas.GeoDataFrame({"id": [2], "g": [shapely.Point(0, 0)]}, geometry="g", crs=3857)
    into(metres, set={"g": "ST_Transform(g, 4326)"})
    into(metres.rename_geometry("other"), set={"g": "ST_Transform(other::geometry, 4326)"})
    into([{"id": 3, "b": b"\\x41\0"}], set={"g": "ST_Point(length(b), 0)"})
    points = ["POINT(1 2)", "POINT(0 0)", "POINT(0 0)", "POINT(5 0)"]
    assert stored(db) == [f"SRID=4326;{point}" for point in points]


def test_an_upsert_finds_a_key_that_gets_its_srid_from_the_column(into, db):
    db.execute("""CREATE TABLE t (g geometry(Point, 4326) PRIMARY KEY, id int, more int NOT NULL);
                  INSERT INTO t VALUES ('POINT(1 2)', 1, 1)""")
    assert into([{"g": "POINT(1 2)", "id": 7}], upsert_key="g").rows_updated == 1
    assert db.rows("SELECT id, more FROM t") == [(7, 1)]
