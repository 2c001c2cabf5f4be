import pytest

from tests.model import databases


@pytest.fixture(scope="session")
def in_postgres():
    with databases.postgres() as run:
        yield run


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def in_database(request):
    """A dialect, and a function that runs a select list in it over a frame."""
    name = request.param
    return name, request.getfixturevalue("in_postgres") if name == "postgres" else getattr(databases, f"in_{name}")


@pytest.fixture
def in_sql(in_database):
    """Scores a frame with a model's SQL."""
    dialect, run = in_database
    return lambda model, frame, **options: run(model.to_sql(dialect, **options), frame)
