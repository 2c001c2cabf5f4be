"""Run a select list over a polars frame in real SQLite, DuckDB and PostgreSQL."""

import io
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

TYPES = {
    pl.Float64: "DOUBLE PRECISION",
    pl.Int64: "BIGINT",
    pl.Int32: "INTEGER",
    pl.Boolean: "BOOLEAN",
    pl.String: "TEXT",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.Duration: "INTERVAL",
}


def creation(frame):
    columns = (f'"{name.replace(chr(34), chr(34) * 2)}" {TYPES[t.base_type()]}' for name, t in frame.schema.items())
    return f"CREATE TEMPORARY TABLE t ({', '.join(columns)})"


def query(sql):
    return f"SELECT {sql} FROM t ORDER BY row_order"


def as_array(rows):
    assert all(type(x) is float and x == x for row in rows for x in row if x is not None)
    return np.array(rows, float).squeeze(axis=1 if len(rows[0]) == 1 else ())


def numbered(frame):
    return frame.with_columns(row_order=pl.int_range(frame.height))


def in_sqlite(sql, frame):
    frame = numbered(frame)
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(creation(frame))
        days = pl.col(pl.Duration).dt.total_microseconds().map_batches(lambda x: pl.Series(x.to_numpy() / 864e8))
        rows = frame.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.String), days).rows()
        connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * frame.width)})", rows)
        return as_array(connection.execute(query(sql)).fetchall())


def in_duckdb(sql, frame):
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("t", numbered(frame).to_arrow())
        return as_array(connection.execute(query(sql)).fetchall())


@contextmanager
def postgres():
    """A throwaway cluster on loopback, as a function like `in_sqlite`."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    if not any(found):
        reason = "needs PostgreSQL's server programs, such as initdb (apt-get install postgresql)"
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    programs, owner = Path(found[0]).resolve().parent, "postgres" if os.geteuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Whoever can log in can run commands as the server's user, so even this one has a password.
    password = os.urandom(16).hex()
    environment = {"PATH": os.environ["PATH"], "PGPASSWORD": password, "PGCLIENTENCODING": "UTF8", "LC_ALL": "C"}

    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)
        Path(folder, "password").write_text(password)

        def run(program, *arguments, script=None):
            command = [programs / program, *arguments]
            done = subprocess.run(command, input=script, capture_output=True, user=owner, cwd=folder, env=environment)
            assert done.returncode == 0, done.stderr.decode()
            return done.stdout

        def in_postgres(sql, frame, prelude=""):
            frame = numbered(frame)
            rows = frame.with_columns(pl.col(pl.Duration).dt.to_string()).write_csv(include_header=False)
            script = f"{prelude}{creation(frame)};\nCOPY t FROM STDIN CSV;\n{rows}\\.\n{query(sql)};"
            address = f"host=127.0.0.1 port={port} user=test dbname=postgres"
            options = "-XqAt", "-F,", "-Pnull=nan", "-vON_ERROR_STOP=1"
            printed = run("psql", *options, address, script=script.encode())
            assert b"NaN" not in printed  # as opposed to NULL
            values = np.loadtxt(io.BytesIO(printed), delimiter=",", ndmin=2)
            return values[:, 0] if values.shape[1] == 1 else values

        run("initdb", "-D", "data", "-U", "test", "-A", "password", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        # A child of this process, where pg_ctl's daemon would outlive an interrupted run.
        command = [programs / "postgres", *f"-D data -h 127.0.0.1 -p {port} -k {folder} -F -c jit=off".split()]
        log = Path(folder, "log")
        with (
            log.open("wb") as file,
            subprocess.Popen(command, stderr=file, user=owner, cwd=folder, env=environment) as server,
        ):
            try:
                while b"ready to accept connections" not in log.read_bytes():
                    assert server.poll() is None, log.read_text()
                    time.sleep(0.02)
                yield in_postgres
            finally:
                server.send_signal(signal.SIGQUIT)
