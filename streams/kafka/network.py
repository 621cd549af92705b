"""kafka-python's network client, with four faults of release 3.0.13 corrected."""

import threading
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.schemas import StructField

_compiling = threading.RLock()
_compiled_decoder = StructField.compiled_decode_from


def _compiled_decoder_with_lock(*arguments: Any, **options: Any) -> Any:
    """All clients share a decoder for each kind of response, which is compiled on first use.

    Two threads that compile it at once can leave a broken one in the cache. Every request of that
    kind then times out, for as long as the process lives.
    """
    with _compiling:
        return _compiled_decoder(*arguments, **options)


StructField.compiled_decode_from = _compiled_decoder_with_lock

_RECEIVE_BYTES = 2**18
_receive_in_pages = KafkaTCPTransport._sock_recv


def _receive(transport: Any) -> Any:
    """The original makes a system call, and gives up the GIL, for every 4 kB of a fetch.

    It is still left to deal with a socket that has no data, has closed or has failed.
    """
    with suppress(OSError):
        if received := transport._sock.recv(_RECEIVE_BYTES):
            return received, None
    return _receive_in_pages(transport)


KafkaTCPTransport._sock_recv = _receive


class Network(KafkaNetClient):  # type: ignore[misc]
    def __init__(self, **config: Any) -> None:
        super().__init__(**config)
        # The client does not pass this option on to the part that asks for metadata. A deleted
        # topic would then come back with the broker's defaults, and so without compaction.
        option = "allow_auto_create_topics"
        self.cluster.config[option] = config.get(option, False)

    def await_ready(self, node_id: int | str, timeout_ms: float = 30_000) -> bool:
        """Return False for a broker that cannot be reached, where the original raises.

        On False, the producer queues its transactional request again. On an exception it drops
        the request, and the transaction then waits for ever, even once the broker is back.
        """
        try:
            return bool(super().await_ready(node_id, timeout_ms))
        except errors.KafkaConnectionError:
            return False
