"""`rearm` as users run it: a process of its own."""

import json
import os
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from urllib.parse import quote

import httpx

from tests.support.servers import free_port, wait_for

REARM = [sys.executable, "-m", "streams"]


def rearm(*arguments, **options):
    """Run a command to its end."""
    command = [*REARM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def append_events(path, events):
    with path.open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)


class RunningDaemon:
    """`with RunningDaemon(tmp_path, "--follow", path, config="...") as daemon:`

    State and log are kept in the folder, so `start` after `stop` or `kill` goes on.
    """

    def __init__(self, folder, *arguments, config=None, env=None):
        folder.mkdir(exist_ok=True)
        self.folder, self.env = folder, env
        self.state = folder / "state"
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        weakref.finalize(self, self.http.close)  # not every caller uses `with`
        self.arguments = ["run", "--state", self.state, "--listen", self.address, *arguments]
        if config is not None:
            (folder / "rearm.toml").write_text(config)
            self.arguments += ["--config", folder / "rearm.toml"]
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, failure, *_):
        self.kill()
        if failure:
            print(self.log[-5000:])

    def start(self, wait=True):
        with (self.folder / "daemon.log").open("ab") as log:
            command = [*REARM, *map(str, self.arguments)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self.env)
        if wait:
            self.wait_for(lambda: self.status("/readyz") == 200, "readiness", seconds=240)
        return self

    def stop(self):
        """Send SIGTERM, and return the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return (self.folder / "daemon.log").read_text()

    def cpu_seconds(self):
        """Of all its threads."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, kind="VmRSS"):
        """Resident now, or with `VmHWM` at the most."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition(f"{kind}:")[2].split()[0]) * 1024 / 1e6

    def wait_for(self, condition, what="the condition", seconds=120):
        def while_alive():
            assert self.process.poll() is None, f"the daemon has ended:\n{self.log}"
            return condition()

        return wait_for(while_alive, what, seconds)

    def status(self, path):
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def experiment(self, name="default"):
        """The experiment as the API describes it, or None while it is unknown."""
        response = self.http.get(f"/v1/experiments/{quote(name, safe='')}")
        return response.json() if response.status_code == 200 else None

    def counts(self, name="default"):
        arms = (self.experiment(name) or {}).get("arms", {})
        return {arm: figures["count"] for arm, figures in arms.items()}

    def wait_for_count(self, count, name="default"):
        self.wait_for(lambda: sum(self.counts(name).values()) >= count, f"{count} trials")
