import sys

import pytest
from click.testing import CliRunner

from streams.cli.main import main

KAFKA = '[kafka]\nbrokers = "127.0.0.1:9092"\ntopic = "rewards"\n'


@pytest.mark.parametrize(
    ("extra", "package", "settings"),
    [
        ("fast", "confluent_kafka", 'reader = "confluent-kafka"'),
        ("aws", "botocore.session", 'tls = {}\nsasl.mechanism = "AWS_MSK_IAM"'),
        ("registry", "grpc_tools", '[registry]\nurl = "http://127.0.0.1:8081"'),
    ],
)
def test_check_names_an_extra_that_is_needed_and_missing(
    tmp_path, monkeypatch, extra, package, settings
):
    def check(more):
        (path := tmp_path / "rearm.toml").write_text(KAFKA + more)
        return CliRunner().invoke(main, ["check", str(path)])

    assert check(settings).exit_code == 0
    monkeypatch.setitem(sys.modules, package, None)
    for module in ("streams.kafka.aws", "streams.decoding.registry.schemas"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    refused = check(settings)
    assert refused.exit_code == 2 and f'pip install "rearm[{extra}]"' in refused.stderr
    assert check('reader = "auto"').exit_code == 0
