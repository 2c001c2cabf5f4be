from contextlib import contextmanager


@contextmanager
def engine_meanwhile(file):
    yield
