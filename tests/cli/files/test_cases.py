"""The shared load cases and saved files: small files that loaders commonly get wrong."""

import json
import os
import subprocess

import pytest

from support import ROOT

DATA = ROOT.parent / "shared" / "data"
SUITES = ("cases", "saved-files")
NAMES = sorted(
    f"{suite}/{path.parent.name}"
    for suite in SUITES
    for path in DATA.glob(f"{suite}/*/expect.json")
)
UNPACKERS = {".gz": "gzip", ".zst": "zstd"}


@pytest.mark.parametrize("suite", SUITES)
def test_the_cases_are_there(suite):
    names = [name for name in NAMES if name.startswith(suite)]
    if not names and os.environ.get("CI") != "true":
        pytest.skip(f"the shared {suite} are not beside this checkout")
    assert names


def variants():
    for name in NAMES:
        yield pytest.param(name, False, id=name)
        if next((DATA / name).glob("input.*")).suffix in UNPACKERS:
            yield pytest.param(name, True, id=f"{name}-unpacked")


@pytest.mark.parametrize(("name", "unpack"), list(variants()))
def test_case(name, unpack, db, load, tmp_path):
    if name == "cases/numeric-scale-rounding" and int(db.value("SHOW server_version_num")) < 140000:
        pytest.skip("numeric has no infinity before PostgreSQL 14")
    case = DATA / name
    expect = json.loads((case / "expect.json").read_text())
    source = next(case.glob("input.*"))
    if unpack:
        packed, source = source, tmp_path / source.stem
        source.write_bytes(subprocess.check_output([UNPACKERS[packed.suffix], "-dc", packed]))
    args = (case / "args").read_text().splitlines() if (case / "args").exists() else []
    rejects = tmp_path / "rejects.jsonl"
    if "--max-errors" in args:
        args += ["--reject-file", rejects]
    db.execute((case / "schema.sql").read_text())

    result = load(source, "--target", "t", *args)

    assert result.returncode == expect["exit"], result.stderr
    for mention in expect["stderr_mentions"]:
        assert mention.lower() in result.stderr.lower()
    if expect["exit"] != 1:
        lines = rejects.read_text().split("\n")[:-1] if rejects.exists() else []
        assert sorted(json.loads(line)["line"] for line in lines) == expect["rejected_lines"]
    with db.connect() as connection:
        connection.execute("SET TimeZone = UTC; SET DateStyle = ISO")
        query = "COPY (SELECT * FROM t ORDER BY 1) TO STDOUT (FORMAT csv)"
        with connection.cursor().copy(query) as copy:
            assert b"".join(map(bytes, copy)) == (case / "expected.csv").read_bytes()
