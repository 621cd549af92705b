"""A real Alertmanager that runs the shipped settings, with short waits and a loopback receiver."""

import subprocess
from pathlib import Path

import httpx
import yaml

from tests.support.receiver import Receiver
from tests.support.servers import free_port, require, wait_for

SHIPPED = Path(__file__).parents[2] / "deploy" / "alertmanager" / "alertmanager.yml"


class Alertmanager:
    def __init__(self, folder, group_wait="200ms", routes=()):
        self._program = require("prometheus-alertmanager")
        self._folder = folder
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self.receiver = Receiver()
        settings = yaml.safe_load(SHIPPED.read_text())
        settings["route"] |= {"group_wait": group_wait, "group_interval": "500ms"}
        for route in routes:  # ahead of the shipped ones, each with a receiver of its own
            settings["route"]["routes"].insert(0, route)
            settings["receivers"].append({"name": route["receiver"]})
        for receiver in settings["receivers"]:
            receiver["webhook_configs"] = [{"url": f"{self.receiver.url}/{receiver['name']}"}]
        (folder / "alertmanager.yml").write_text(yaml.safe_dump(settings))

    def start(self):
        self._process = subprocess.Popen(
            [
                self._program,
                f"--config.file={self._folder / 'alertmanager.yml'}",
                f"--storage.path={self._folder / 'alertmanager'}",
                f"--web.listen-address={self._address}",
                "--cluster.listen-address=",
                "--log.level=warn",
            ]
        )
        wait_for(self._ready, "Alertmanager")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def firing(self):
        return httpx.get(f"{self.url}/api/v2/alerts", timeout=30).json()

    def notified(self, status):
        """Return the alerts that reached the receiver as "firing" or as "resolved"."""
        alerts = (alert for body in self.receiver.accepted() for alert in body["alerts"])
        return [alert for alert in alerts if alert["status"] == status]

    def _ready(self):
        try:
            return httpx.get(f"{self.url}/-/ready").is_success
        except httpx.TransportError:
            return False

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self.receiver.__exit__()
