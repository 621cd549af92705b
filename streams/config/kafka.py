"""The `[kafka]` section."""

from streams.config.section import Section, Text


class Kafka(Section, frozen=True):
    brokers: Text  # HOST:PORT, or several with commas between
    topic: Text
    from_beginning: bool = False
