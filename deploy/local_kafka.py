"""A real single-node Apache Kafka on loopback, run from its Maven jars: for trials and tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

import click

from deploy.local_oauth import AUDIENCE, ISSUER, LocalOAuth

VERSION = "4.1.1"
HOST = "127.0.0.1"
USER, PASSWORD = "rearm", "local-trial"  # of the SASL listener; has every right
RESTRICTED_USER = "restricted"  # PLAIN with the same password; has only the rights that ACLs give

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>rearm</groupId><artifactId>local-kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId>
      <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""

# The quick compiler and the serial collector halve the CPU time of a short life.
_JAVA = [
    "java",
    "-Xmx768m",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]

_SINGLE_NODE = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "num.network.threads": 1,
    "num.io.threads": 2,
    "background.threads": 2,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 16_000_000,
    # After a kill, the controller waits this long before it lets the broker back in.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
}


class LaunchError(click.ClickException):
    """The broker could not be fetched or started."""


class PemFiles(NamedTuple):
    """A private authority, and a certificate for `HOST` that it has signed."""

    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def within(cls, folder: Path) -> Self:
        return cls(folder / "ca.pem", folder / "certificate.pem", folder / "key.pem")

    def create(self) -> None:
        """Make them with openssl's defaults, as most guides to Kafka's security do."""
        new = ["req", "-new", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "365"]
        ca_key = self.ca.with_suffix(".key")
        _run("openssl", *new, "-subj", "/CN=local-ca", "-keyout", ca_key, "-out", self.ca)
        subject = ["-subj", "/CN=local-kafka", "-addext", f"subjectAltName=IP:{HOST}"]
        files = ("-CA", self.ca, "-CAkey", ca_key, "-keyout", self.key, "-out", self.certificate)
        _run("openssl", *new, *subject, *files)


class LocalKafka:
    """A broker that keeps its data in `folder`.

    With `secure` it also listens at `tls_address` (for clients that show the certificate and key
    of `pem`) and at `sasl_address` (over TLS: PLAIN, SCRAM, and OAUTHBEARER with the tokens of
    `oauth`). It denies `RESTRICTED_USER` all that no ACL allows, as a production broker does.
    """

    def __init__(self, folder: Path, port: int | None = None, secure: bool = False) -> None:
        self.folder = folder.resolve()
        self.pem = PemFiles.within(self.folder)
        spare, controller, tls, sasl, *oauth = self._free_ports(6)
        self.oauth = LocalOAuth(HOST, oauth, USER, PASSWORD)
        self._port = port or spare
        self.address = f"{HOST}:{self._port}"
        self.tls_address = f"{HOST}:{tls}"
        self.sasl_address = f"{HOST}:{sasl}"
        self._controller_address = f"{HOST}:{controller}"
        self._secure = secure
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Start, or start again with the same data and ports. Returns when clients can connect."""
        if _accepts(self._port):
            raise LaunchError(f"{self.address} is in use")
        self.folder.mkdir(parents=True, exist_ok=True)
        java = [*_JAVA, "-cp", f"{_jars()}/*"]
        config = self.folder / "server.properties"
        config.write_text("".join(f"{key}={value}\n" for key, value in self._properties().items()))
        if not (self.folder / "data").exists():
            user = f"[name={USER},password={PASSWORD}]"
            scram = [f"--add-scram=SCRAM-SHA-{bits}={user}" for bits in (256, 512) if self._secure]
            cluster = uuid.uuid4().hex[:22]
            _run(*java, "kafka.tools.StorageTool", "format", "-t", cluster, "-c", config, *scram)
        if self._secure:
            self.oauth.start(self.pem.certificate, self.pem.key)
            java.append(f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={self.oauth.keys_url}")
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*java, "kafka.Kafka", config], stdout=output, stderr=output
            )
        deadline = time.monotonic() + 240
        while not _accepts(self._port):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop(signal.SIGKILL)
                raise LaunchError(f"Kafka did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self._process is not None:
            self._process.send_signal(how)
            self.wait()

    def restart(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.stop(how)
        self.start()

    def wait(self) -> None:
        if self._process is not None:
            self._process.wait()
        self.oauth.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _free_ports(self, count: int) -> list[int]:
        with ExitStack() as held:
            probes = [held.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
            return [probe.getsockname()[1] for probe in probes]

    def _properties(self) -> dict[str, object]:
        listeners = f"PLAINTEXT://{self.address}"
        if self._secure:
            listeners += f",SSL://{self.tls_address},SASL_SSL://{self.sasl_address}"
        return {
            **_SINGLE_NODE,
            **(self._security() if self._secure else {}),
            "listeners": f"{listeners},CONTROLLER://{self._controller_address}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": (
                "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL"
            ),
            "controller.quorum.voters": f"1@{self._controller_address}",
            "log.dirs": self.folder / "data",
        }

    def _security(self) -> dict[str, object]:
        keystore = self.folder / "keystore.pem"
        if not self.pem.ca.exists():
            self.pem.create()
            keystore.write_text(self.pem.key.read_text() + self.pem.certificate.read_text())
        users = " ".join(f'user_{name}="{PASSWORD}"' for name in (USER, RESTRICTED_USER))
        login = "listener.name.sasl_ssl.{}.sasl.jaas.config"
        oauth = "listener.name.sasl_ssl.oauthbearer"
        modules = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.pem.ca,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
            login.format("plain"): f"{modules}.plain.PlainLoginModule required {users};",
            login.format("scram-sha-256"): f"{modules}.scram.ScramLoginModule required;",
            login.format("scram-sha-512"): f"{modules}.scram.ScramLoginModule required;",
            login.format("oauthbearer"): f"{modules}.oauthbearer.OAuthBearerLoginModule required;",
            f"{oauth}.sasl.server.callback.handler.class": (
                f"{modules}.oauthbearer.OAuthBearerValidatorCallbackHandler"
            ),
            f"{oauth}.connections.max.reauth.ms": 3_600_000,  # a session ends with its token
            # The default validator of this version accepts any token.
            "sasl.oauthbearer.jwt.validator.class": f"{modules}.oauthbearer.BrokerJwtValidator",
            "sasl.oauthbearer.jwks.endpoint.url": self.oauth.keys_url,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{USER};User:CN=local-kafka",
        }


def _jars() -> Path:
    """The folder of Kafka's jars in the user's cache, fetched on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rearm"
    jars = cache / f"kafka-{VERSION}"
    if not jars.exists():
        click.echo(f"Fetching Kafka {VERSION} into {jars}", err=True)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            pom = Path(work) / "pom.xml"
            pom.write_text(_POM)
            _run("mvn", "-q", "-f", pom, "dependency:copy-dependencies", "-DoutputDirectory=jars")
            with suppress(OSError):  # another launcher was quicker
                (pom.parent / "jars").rename(jars)
    return jars


def _run(program: str, *arguments: str | Path) -> None:
    if shutil.which(program) is None:
        raise LaunchError(f"{program} is not installed (Kafka needs Java 17 or newer, and Maven)")
    done = subprocess.run([program, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise LaunchError(f"{program} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")


def _accepts(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


@click.command()
@click.option("--port", default=9092, show_default=True)
@click.option("--data", type=Path, help="Keep the topics in this folder. [default: discard them]")
@click.option("--secure", is_flag=True, help="Add a TLS and a SASL listener.")
def main(port: int, data: Path | None, secure: bool) -> None:
    """Run a single-node Apache Kafka on loopback until interrupted."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        LocalKafka(data or Path(scratch), port, secure) as kafka,
    ):
        click.echo(f"Kafka {VERSION} is listening on {kafka.address}. Ctrl-C stops it.")
        if secure:
            ca, certificate, key = kafka.pem
            click.echo(f"The authority to trust is {ca}")
            click.echo(f"Mutual TLS on {kafka.tls_address}, with {certificate} and {key}")
            click.echo(f"SASL over TLS on {kafka.sasl_address}, as {USER} with {PASSWORD}")
            click.echo(f"OAuth tokens for that client and secret from {kafka.oauth.token_url}")
            click.echo(f"The user {RESTRICTED_USER} (PLAIN) has only the rights that you give it")
        kafka.wait()


if __name__ == "__main__":
    main()
