"""A real Prometheus that runs the shipped settings and rules, and the reading of a scrape."""

import subprocess
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.servers import free_port, require, wait_for

SHIPPED = Path(__file__).parents[2] / "deploy" / "prometheus"


class Scrape:
    """`Scrape(daemon.http).value("rearm_arm_mean", experiment="default", arm="a")`"""

    def __init__(self, http):
        self.text = http.get("/metrics").raise_for_status().text
        self.families = list(text_string_to_metric_families(self.text))
        self.samples = [sample for family in self.families for sample in family.samples]

    def series(self, name, **labels):
        return [s for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def value(self, name, **labels):
        """The sum of the series that match, or None if none does."""
        series = self.series(name, **labels)
        return sum(sample.value for sample in series) if series else None


class Prometheus:
    """`with Prometheus(tmp_path, daemon.address) as prometheus:` waits for the first scrape."""

    def __init__(self, folder, *targets, alertmanager=None, token=None):
        self._program = require("prometheus")
        self._folder = folder / "prometheus"
        self._address = f"127.0.0.1:{free_port()}"
        self._http = httpx.Client(base_url=f"http://{self._address}", timeout=60, trust_env=False)
        settings = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
        # A scrape cannot take longer than its interval, and the machine may be busy.
        settings["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        settings["rule_files"] = [str(SHIPPED / name) for name in settings["rule_files"]]
        (job,) = settings["scrape_configs"]
        job["static_configs"] = [{"targets": list(targets)}]
        if token:
            job["authorization"] = {"credentials": token}
        receivers = [alertmanager.removeprefix("http://")] if alertmanager else []
        settings["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": receivers}]
        self._folder.mkdir()
        (self._folder / "prometheus.yml").write_text(yaml.safe_dump(settings))

    def __enter__(self):
        self._process = subprocess.Popen(
            [
                self._program,
                f"--config.file={self._folder / 'prometheus.yml'}",
                f"--storage.tsdb.path={self._folder / 'data'}",
                f"--web.listen-address={self._address}",
                "--log.level=warn",
            ]
        )
        try:
            wait_for(self._ready, "Prometheus")
            self.wait_for("up == 1")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._http.close()
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        """Return the series as they stand now, each as its labels and its value."""
        answer = self._http.post("/api/v1/query", data={"query": expression}).json()
        assert answer["status"] == "success", f"{expression}: {answer}"
        return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]

    def by(self, label, expression):
        """Return the values by one label: `by("arm", "rearm_arm_rewards_total")`."""
        return {labels[label]: value for labels, value in self.query(expression)}

    def label_values(self, metric, label):
        path = f"/api/v1/label/{label}/values"
        return self._http.get(path, params={"match[]": metric}).json()["data"]

    def wait_for(self, expression):
        """Return the expression's series once it has some."""
        return wait_for(lambda: self.query(expression), expression)

    def _ready(self):
        assert self._process.poll() is None, "Prometheus has ended"
        try:
            return self._http.get("/-/ready").is_success
        except httpx.TransportError:
            return False
