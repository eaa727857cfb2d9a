"""An earlier release's configuration file, catalog and idempotency keys."""

from support import loaded, wait_until

BODY = "id,body\n1,a\nx,b\n"
HEADERS = {"Content-Type": "text/csv", "Idempotency-Key": "first"}
FOR_EVER = "--key-lifetime", 2_000_000_000, "--catalog-retention-days", 0


def test_its_state_and_configuration_open(release, db, launch, mxgate, tmp_path):
    def configuration():
        flags = "--target", "t", "--format", "csv", "--delimiter", ";", "--time-format", "raw"
        return loaded(mxgate("config", *flags, "--upsert-key", "id", *FOR_EVER)).stdout.encode()

    def serve():
        return launch("mxgate", "--config", release.file("gateway.toml", configuration))

    def count(table):
        return db.value(f"SELECT count(*) FROM matrixgate_internal.{table}")

    def store():
        db.execute("CREATE TABLE t (id int PRIMARY KEY, body text)")
        gateway = serve()
        assert gateway.post_named(BODY.replace(",", ";"), HEADERS).status == 200
        gateway.terminate()
        gateway.wait()

    release.restore("gateway", store, folder=tmp_path)
    assert (count("insert_catalog"), count("insert_error_log"), count("mxgate_process")) == (
        1,
        1,
        1,
    )
    gateway = serve()
    receipt = gateway.post_named(BODY.replace(",", ";"), HEADERS).json
    assert (receipt["replayed"], receipt["rows_loaded"], receipt["rows_rejected"]) == (True, 1, 1)
    assert gateway.post("t\n1;c\n2;d\n").status == 204
    assert db.table() == [(1, "c"), (2, "d")]
    wait_until(lambda: count("insert_catalog") == 2, "the catalog's entry")
    assert (count("insert_error_log"), count("mxgate_process")) == (1, 2)
