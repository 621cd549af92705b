"""Only MSK can check such a login, so these tests compare its signature with botocore's own."""

import json
import os

import pytest
from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from streams.config.kafka import Kafka, Sasl, Tls
from streams.errors import UsageError
from streams.kafka import aws, clients
from streams.kafka.readers import reader_class
from tests.support.sasl_proxy import sasl_proxy

KEYS = {"AWS_ACCESS_KEY_ID": "made-up-id", "AWS_SECRET_ACCESS_KEY": "made-up-secret"}


@pytest.fixture(autouse=True)
def made_up_account(monkeypatch, tmp_path):
    """botocore must find nothing of the machine's, and ask no metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_REGION": "eu-west-1",
        **KEYS,
    }.items():
        monkeypatch.setenv(name, value)
    aws._session.cache_clear()


def settings(broker, address):
    return Kafka(address, "any", tls=Tls(str(broker.pem.ca)), sasl=Sasl(mechanism="AWS_MSK_IAM"))


def test_the_login_is_signed_as_botocore_would(broker):
    with sasl_proxy(broker) as (address, logins):
        clients.consumer(settings(broker, address)).close()
    login = json.loads(logins[0])
    assert login["x-amz-credential"].endswith("/eu-west-1/kafka-cluster/aws4_request")
    request = AWSRequest("GET", "https://127.0.0.1/?Action=kafka-cluster:Connect")
    request.context["timestamp"] = login["x-amz-date"]
    auth = SigV4QueryAuth(Credentials(*KEYS.values()), "kafka-cluster", "eu-west-1", expires=900)
    auth._modify_request_before_signing(request)
    signed = auth.string_to_sign(request, auth.canonical_request(request))
    assert login["x-amz-signature"] == auth.signature(signed, request)


def test_the_region_is_that_of_the_broker():
    assert aws.signer("b-1.shop.abc123.c2.kafka.us-east-2.amazonaws.com").region == "us-east-2"
    assert (
        aws.signer("boot-abc.c1.kafka-serverless.ap-south-1.amazonaws.com").region == "ap-south-1"
    )


def test_the_reader_is_the_one_that_has_the_mechanism(broker):
    assert reader_class(settings(broker, broker.sasl_address)).__name__ == "KafkaPythonReader"


@pytest.mark.parametrize(
    ("unset", "cause"),
    [(KEYS, "no credentials"), (["AWS_REGION"], "set AWS_REGION")],
)
def test_a_login_that_cannot_work_says_why(broker, monkeypatch, unset, cause):
    for name in unset:
        monkeypatch.delenv(name)
    with pytest.raises(UsageError, match=cause):
        clients.admin(settings(broker, broker.sasl_address))
