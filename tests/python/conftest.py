import pytest

import headrace as package


@pytest.fixture
def into(db):
    """Loads data into `t`."""
    return lambda data, **options: package.load(data, "t", db.conninfo, **options)


@pytest.fixture
def command(headrace):
    """The program, under a name that does not hide the package."""
    return headrace
