import pytest

from tests.export import databases


@pytest.fixture(scope="session")
def in_postgres():
    with databases.postgres() as run:
        yield run


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def in_sql(request):
    """Scores a frame with a model's SQL."""
    dialect = request.param
    run = request.getfixturevalue("in_postgres") if dialect == "postgres" else getattr(databases, f"in_{dialect}")
    return lambda model, frame, **options: run(model.to_sql(dialect, **options), frame)
