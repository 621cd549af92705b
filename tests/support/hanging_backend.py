"""A user's backend that hangs in `weights` for as long as a file exists."""

import os
import time
from pathlib import Path

from bandit_policy.backend import Backend


class Hanging(Backend):
    """It counts its rewards, so that ingest and checkpoints call it too."""

    def __init__(self, switch: str = "") -> None:
        self.switch, self.seen = switch, 0

    def weights(self, arms, eligible):
        while Path(self.switch).is_file():
            time.sleep(0.05)
        return eligible / eligible.sum()

    def update(self, rewards):
        self.seen += len(rewards.arm)
        return []

    def save(self):
        return {"seen": self.seen}

    def load(self, state):
        self.seen = state["seen"]


def install(folder: Path) -> dict[str, str]:
    """Return the environment of a process in which the policy "hanging" is installed."""
    info = folder / "hanging-1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: hanging\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[rearm.backends]\nhanging = {__name__}:Hanging\n")
    repository = Path(__file__).parents[2]
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), str(repository)])}
