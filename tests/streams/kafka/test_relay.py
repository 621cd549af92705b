import time

import msgspec
import pytest

from streams.config.kafka import Kafka
from streams.engine.overrides import Start
from streams.kafka.weights.relay import Relay


@pytest.mark.parametrize(("left", "times"), [(60, 1), (-1, 0)])
def test_a_command_is_obeyed_only_before_its_deadline(left, times):
    obeyed, command = [], Start("e", "a", "drain")
    relay = Relay(Kafka(brokers="127.0.0.1:1", topic="rewards", state="kafka"), obeyed.append)
    message = {"id": "1", "command": command, "deadline": time.time() + left}
    relay.hear([("rearm", msgspec.json.encode(message))])
    assert obeyed == [command] * times
