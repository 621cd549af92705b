"""`rearm demo`."""

import click

from streams.daemon.supervisor import stop_on_signals
from streams.errors import UsageError


@click.command()
@click.option(
    "--kafka",
    "brokers",
    metavar="[HOST:PORT]",
    is_flag=False,
    flag_value="127.0.0.1:9092",
    help="Send the traffic through a topic of this broker.",
)
@click.option("--topic", metavar="NAME", help="That topic.  [default: a temporary one]")
@click.option(
    "--daemon",
    metavar="URL",
    help="Start no daemon: be the endless traffic of this one, which reads --topic.",
)
@click.option(
    "--listen",
    metavar="HOST:PORT",
    help="Address of the status page.  [default: 127.0.0.1:9788, or a free port]",
)
@click.option(
    "--speed",
    type=click.FloatRange(0.01, 100),
    default=1.0,
    help="Play this many times as fast; 0.1 leaves time for the status page.",
)
@click.option("--seed", type=int, help="Seed of the simulated payments.")
def demo(
    brokers: str | None,
    topic: str | None,
    daemon: str | None,
    listen: str | None,
    speed: float,
    seed: int | None,
) -> None:
    """Watch a simulated payment route break, lose its traffic and recover."""
    stopping = stop_on_signals()

    from streams.config.hooks import is_http_url
    from streams.config.loading import load_settings
    from streams.demo.channels import scratch_topic
    from streams.demo.stage import Stage

    if topic and not brokers:
        raise UsageError("--topic needs --kafka")
    section = {"brokers": brokers, "topic": topic or scratch_topic()}
    given = {"kafka": section if brokers else None, "listen": listen}
    kafka = load_settings(None, {key: value for key, value in given.items() if value}).kafka
    stage = Stage(stopping, speed, seed)
    if daemon is None:
        click.echo("Starting a daemon...", err=True)
        stage.play(listen, kafka, temporary_topic=topic is None)
    elif kafka and topic and is_http_url(daemon):
        stage.feed(daemon, kafka)
    else:
        raise UsageError("--daemon takes a URL such as http://127.0.0.1:9788, --kafka and --topic")
