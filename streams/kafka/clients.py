"""Turns the `[kafka]` settings into connected kafka-python clients, or says why it cannot."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors

from streams.config.kafka import Kafka, Sasl, Tls
from streams.errors import UsageError
from streams.kafka import oauth
from streams.kafka.background import in_background
from streams.kafka.network import Network
from streams.tls import without_strict_profile

CONNECT_SECONDS = 5.0
REQUEST_SECONDS = 10.0

# The client logs every retry as an error. Its users here report each outage once instead.
_client_log = logging.getLogger("kafka")
_client_log.propagate = False


def producer(settings: Kafka, **overrides: Any) -> KafkaProducer:
    """Like `consumer` and `admin`, raises `UsageError` if refused, or a `KafkaError` if down."""
    options = {"metrics_enabled": False, "max_block_ms": REQUEST_SECONDS * 1000}
    return _connect(KafkaProducer, settings, options | overrides)


def consumer(settings: Kafka, **overrides: Any) -> KafkaConsumer:
    options = {
        "metrics_enabled": False,
        "allow_auto_create_topics": False,
        "enable_auto_commit": False,
        "isolation_level": "read_committed",
    }
    return _connect(KafkaConsumer, settings, options | overrides)


def admin(settings: Kafka) -> KafkaAdminClient:
    return _connect(KafkaAdminClient, settings, {})


def position(client: KafkaConsumer, partition: TopicPartition) -> int:
    """Return the next offset to read, or 0. The client's own method looks at every partition."""
    known = client._subscription.assignment[partition].position
    return 0 if known is None else int(known.offset)


def discard(client: KafkaProducer) -> None:
    """Close without waiting. Given a timeout instead, a producer with unsent records stays open."""
    in_background(client.close)


def security_protocol(settings: Kafka) -> str:
    transport = "PLAINTEXT" if settings.tls is None else "SSL"
    return transport if settings.sasl is None else f"SASL_{transport}"


def _connect(kind: Any, settings: Kafka, overrides: dict[str, Any]) -> Any:
    # A client that fails to connect leaves its network thread running, unless we close that.
    networks = []

    def network(**config: Any) -> Any:
        networks.append(Network(**config))
        return networks[-1]

    options = _options(settings) | overrides
    with _logged_failures() as failures:
        try:
            return kind(kafka_client=network, **options)
        except errors.KafkaError as error:
            for opened in networks:
                opened.close()
            raise _explained(settings, failures or [error]) from None


def _options(settings: Kafka) -> dict[str, Any]:
    options = {
        "bootstrap_servers": settings.addresses,
        "client_id": "rearm",
        "bootstrap_timeout_ms": CONNECT_SECONDS * 1000,
        "request_timeout_ms": int(REQUEST_SECONDS * 1000),
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": security_protocol(settings),
    }
    if settings.tls is not None:
        options["ssl_context"] = tls_context(settings.tls, "kafka.tls")
    if settings.sasl is not None:
        options |= {"sasl_mechanism": settings.sasl.mechanism} | _login(settings, settings.sasl)
    return options


def _login(settings: Kafka, sasl: Sasl) -> dict[str, Any]:
    """Get the credentials now: within the client, a failure would lose its cause."""
    if sasl.password:
        return {"sasl_plain_username": sasl.username, "sasl_plain_password": sasl.password.reveal()}
    if settings.uses_aws_iam:
        from streams.kafka import aws

        aws.signer(settings.addresses[0].rsplit(":", 1)[0])
        return {}
    provider = oauth.tokens(sasl)
    provider.current()
    return {"sasl_oauth_token_provider": provider}


def tls_context(tls: Tls, table: str) -> ssl.SSLContext:
    try:
        context = without_strict_profile(ssl.create_default_context(cafile=tls.ca))
        if tls.certificate is not None:
            # With no password at all, OpenSSL would prompt for one.
            password = tls.key_password.reveal() if tls.key_password else ""
            context.load_cert_chain(tls.certificate, tls.key, password)
    except OSError as error:
        files = ", ".join(filter(None, (tls.ca, tls.certificate, tls.key)))
        raise UsageError(f"cannot load the files of [{table}] ({files}): {error}") from None
    return context


@contextmanager
def _logged_failures() -> Iterator[list[Exception]]:
    """Whatever goes wrong while connecting, the client raises a timeout and only logs the cause."""
    failures: list[Exception] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg.startswith("Bootstrap connection"):
                failures.extend(part for part in record.args or () if isinstance(part, Exception))

    handler = Collector()
    _client_log.addHandler(handler)
    try:
        yield failures
    finally:
        _client_log.removeHandler(handler)


def _explained(settings: Kafka, failures: list[Exception]) -> Exception:
    where = f"Kafka at {settings.brokers}"
    refusals = (
        errors.SaslAuthenticationFailedError,
        errors.UnsupportedSaslMechanismError,
        errors.IllegalSaslStateError,
    )
    for failure in failures:
        if isinstance(failure, refusals):
            return UsageError(f"{where} refused the login of [kafka.sasl]: {failure}")
        if "CERTIFICATE" in str(failure):  # OpenSSL's reasons reach us only as text
            return UsageError(f"TLS with {where} failed; check [kafka.tls]: {failure}")
    # A broker hangs up straight after a refusal, and the client may notice only the hang-up.
    hung_up = settings.sasl is not None and "disconnected" in str(failures[0])
    hint = "is the login wrong?" if hung_up else "if it is up, check [kafka.tls], [kafka.sasl]"
    cause = str(failures[0]).removeprefix("KafkaConnectionError: ")
    unreachable: Exception = errors.KafkaConnectionError(f"{cause} ({hint})")
    return unreachable
