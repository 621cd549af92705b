import threading

from kafka.protocol.admin import DescribeConfigsResponse as Response

import streams.kafka.network  # noqa: F401
from streams.kafka.background import in_background


def test_two_clients_can_meet_a_kind_of_response_at_once(monkeypatch):
    """The first thread ends its compilation just as the second has begun its own."""
    data = Response(version=4, throttle_time_ms=7, results=[]).encode(version=4)
    schema, compile_decoder = Response._struct, Response._struct.emit_decode_from
    first_began, second_began = threading.Event(), threading.Event()

    def paused(*arguments, **options):
        if first_began.is_set():
            second_began.set()
            first.result()
        else:
            first_began.set()
            second_began.wait(0.3)
        compile_decoder(*arguments, **options)

    monkeypatch.setattr(schema, "_compiled_encoders", {})
    monkeypatch.setattr(schema, "emit_decode_from", paused)
    first = in_background(lambda: Response.decode(data, version=4))
    first_began.wait()
    assert Response.decode(data, version=4).throttle_time_ms == 7
