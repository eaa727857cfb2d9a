"""The package's surface: its stubs and its docstrings."""

import inspect
import subprocess
import sys

import headrace
from support import ROOT


def test_the_stubs_match_the_module(tmp_path):
    allowed = tmp_path / "allowed.txt"
    # A stub can name neither pybind11's metaclass nor its constructor that only raises.
    classes = [name for name, item in vars(headrace._core).items() if inspect.isclass(item)]
    allowed.write_text("".join(f"headrace._core.{name}(.__init__)?\n" for name in classes))
    command = ["mypy.stubtest", "headrace._core", "--allowlist", allowed, "--concise"]
    result = subprocess.run(
        [sys.executable, "-m", *command, "--mypy-config-file", ROOT / "pyproject.toml"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_everything_public_has_a_docstring():
    public = {name: getattr(headrace, name) for name in headrace.__all__}
    for name, item in list(public.items()):
        members = vars(item).items() if inspect.isclass(item) else ()
        public |= {
            f"{name}.{key}": member
            for key, member in members
            if not key.startswith("_")
            and (inspect.isfunction(member) or isinstance(member, property))
        }
    assert len(public) > 70
    assert [name for name, item in public.items() if not item.__doc__] == []
