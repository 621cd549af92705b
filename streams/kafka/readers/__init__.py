"""Two interchangeable ways to fetch the records of assigned partitions."""

import importlib
from importlib.util import find_spec

from streams.config.kafka import Kafka
from streams.errors import UsageError
from streams.kafka.readers.base import Reader


def reader_class(settings: Kafka) -> type[Reader]:
    installed = find_spec("confluent_kafka") is not None
    if settings.reader == "confluent-kafka" and not installed:
        raise UsageError('reader = "confluent-kafka" needs the extra: pip install "rearm[fast]"')
    fast = installed and settings.reader != "kafka-python" and not settings.uses_aws_iam
    module = importlib.import_module(f"{__name__}.{'confluent' if fast else 'kafka_python'}")
    chosen: type[Reader] = module.ConfluentReader if fast else module.KafkaPythonReader
    return chosen
