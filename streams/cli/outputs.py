"""Checks on the files that a command will write, made before the long wait."""

from collections.abc import Iterable
from pathlib import Path

from streams.errors import UsageError

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", "")


def check_outputs(inputs: Iterable[str | Path], plot: Path | None, *others: Path | None) -> None:
    if plot and plot.suffix.lower() not in _PICTURES:
        raise UsageError(f"--plot writes .png, .svg, .pdf or .jpg, not {plot.suffix}")
    read = {Path(name).resolve() for name in inputs}
    for path in filter(None, (plot, *others)):
        if not path.parent.is_dir():
            raise UsageError(f"cannot write {path}: there is no folder {path.parent}")
        if path.resolve() in read:
            raise UsageError(f"{path} is one of the files to read, and would be overwritten")
