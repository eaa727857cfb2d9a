"""The source tree keeps the order that docs/architecture.md shows."""

import re
from collections import Counter

import pytest

from support import ROOT

POSTGRES = (
    "client schema encode target state audit write send mpp commit load refresh changes sink source"
    " replication"
)
# Each may use only itself and those before it.
LAYERS = [
    "base",
    *(f"data/{name}" for name in ("values", "batch", "arrow")),
    "reject_file",
    *(f"engine/{name}" for name in ("operators", "job", "graph", "endpoints")),
    "io",
    "formats",
    *(f"postgres/{name}" for name in POSTGRES.split()),
    "options",
    "new_files",
    "conformance",
    "migrate",
    "gateway",
    "gateway/http",
    "kafka",
    "hudi",
]
SOURCE_FOLDERS = "include", "lib", "examples", "bindings", "tests"


def sources(*folders):
    found = [
        path
        for folder in folders
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".cpp", ".hpp", ".py")
    ]
    assert found
    return found


def includes(path):
    return re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.M)


def private_includes(path):
    return [name for name in includes(path) if (ROOT / "lib" / name).is_file()]


def layer_of(name):
    return max(place for place, layer in enumerate(LAYERS) if name.startswith(layer + "/"))


def test_a_folder_uses_only_those_above_it():
    upward = [
        (str(path.relative_to(ROOT)), name)
        for path in sources("lib")
        for name in private_includes(path)
        if layer_of(name) > layer_of(str(path.relative_to(ROOT / "lib")))
    ]
    assert upward == []


@pytest.mark.parametrize("folder", ["examples", "bindings", "include"])
def test_programs_use_the_public_headers_alone(folder):
    assert [(path.name, name) for path in sources(folder) for name in private_includes(path)] == []


@pytest.mark.parametrize("folder", ["postgres", "gateway", "kafka", "hudi"])
def test_the_engine_is_used_through_public_headers_alone(folder):
    names = {name for path in sources(f"lib/{folder}") for name in private_includes(path)}
    assert [name for name in names if name.startswith("engine/")] == []


def test_the_engine_knows_no_kind_of_node_and_no_vendor():
    words = re.compile("dynamic_cast|mxgate|matrixgate|postgres", re.I)
    assert [path.name for path in sources("lib/engine") if words.search(path.read_text())] == []


def test_public_headers_need_no_other_library():
    names = {name for path in sources("include") for name in includes(path)}
    assert [name for name in names if "." in name and not name.startswith("headrace/")] == []


def test_only_the_gateway_needs_beast():
    users = [path for path in sources("lib") if any("beast" in name for name in includes(path))]
    assert {path.parent.name for path in users} == {"http"}


def test_no_folder_has_over_40_files():
    counts = Counter(path.parent for path in sources(*SOURCE_FOLDERS))
    assert {str(folder): count for folder, count in counts.items() if count > 40} == {}
