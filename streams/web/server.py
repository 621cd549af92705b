"""The HTTP server, in a thread of its own."""

import ipaddress
import logging
import os
import resource
import socket
import threading
from collections.abc import Callable
from functools import partial

import uvicorn

from streams.config.settings import Settings, host_and_port
from streams.daemon.daemon import Daemon
from streams.daemon.reload import Reloader
from streams.errors import UsageError
from streams.web.app import make_app
from streams.web.connection import ConnectionPool, LimitedConnection
from streams.web.guard import Guard
from streams.web.routes import endpoints

_BACKLOG = 2048
_KEEP_ALIVE_SECONDS = 95  # longer than clients and load balancers keep an idle connection
_DRAIN_SECONDS = 1.0
_CLOSING_SECONDS = 2


class _DrainingServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, pool: ConnectionPool) -> None:
        super().__init__(config)
        self._pool = pool

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._pool.drain(_DRAIN_SECONDS)
        await super().shutdown(sockets)


class WebServer:
    def __init__(self, daemon: Daemon, load: Callable[[], Settings] | None = None) -> None:
        self._daemon, self.reloader = daemon, Reloader(daemon, load)
        self._guard = Guard(lambda: daemon.token)
        # The other half of the file descriptors is kept for the state, the source and the hooks.
        pool = ConnectionPool(limit=resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        config = uvicorn.Config(
            make_app(endpoints(daemon, self.reloader), self._guard),
            http=partial(LimitedConnection, pool),  # type: ignore[arg-type]
            loop="uvloop",  # which gives up the GIL less often for each request
            ws="none",
            lifespan="off",
            log_config=None,
            log_level=logging.ERROR,  # its warnings are about clients, who could fill the log
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=[("cache-control", "no-store"), ("x-content-type-options", "nosniff")],
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        self._server = _DrainingServer(config, pool)
        self.url = ""  # known once started

    def start(self) -> None:
        """Requests made after this returns are answered."""
        listener = _bind(self._daemon.settings.listen)
        host, port = listener.getsockname()[:2]
        self._guard.is_local = ipaddress.ip_address(host).is_loopback
        self._daemon.address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.url = f"http://{self._daemon.address}"
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="web", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Let busy clients leave, then stop listening and finish the requests under way."""
        self._server.should_exit = True
        self._thread.join(_DRAIN_SECONDS + _CLOSING_SECONDS + 1)


def _bind(address: str) -> socket.socket:
    host, port = host_and_port(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        place = socket.getaddrinfo(host, port, family, socket.SOCK_STREAM)[0][4]
        return socket.create_server(
            place, family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::"
        )
    except (socket.gaierror, ValueError):
        raise UsageError(f"cannot listen on {address}: there is no such address here") from None
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise UsageError(f"cannot listen on {address}: {cause}; set --listen") from None
