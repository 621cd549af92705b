"""Compiles the engine's kernels into their cache, as the daemon's first start does."""

from streams.config.settings import Settings
from streams.daemon.warm_up import warm_up

if __name__ == "__main__":
    warm_up(Settings())
