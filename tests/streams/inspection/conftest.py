import json

import pytest
from click.testing import CliRunner

from streams.cli.main import main


@pytest.fixture
def rearm(tmp_path, monkeypatch):
    """Run a command in an empty folder, and return what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=None, code=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert result.exit_code == code, result.stderr
        return result.stderr if code else result.stdout

    return run


@pytest.fixture
def inspected(rearm, tmp_path):
    """Write messages, or a file's text, to `log`, and return the report on it."""

    def run(content, *flags):
        if not isinstance(content, str):
            content = "".join(json.dumps(message) + "\n" for message in content)
        (tmp_path / "log").write_text(content)
        return json.loads(rearm("inspect", "log", "--json", *flags))

    return run
