"""The command, run in this process."""

import json
from typing import NamedTuple

from click.testing import CliRunner

from logitkit.cli import app


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=_refuse)


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")


def run(*arguments, stdin=b""):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    return Ran(result.exit_code, result.stdout, result.stderr)
