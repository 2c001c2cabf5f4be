import pytest

from logitkit import threads


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """The references' matrices are small, and BLAS threads only slow them."""
    with threads.one_blas_thread():
        yield
