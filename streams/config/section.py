"""What the sections of the settings file are made of."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from streams.errors import UsageError

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e10)]
Count = Annotated[int, msgspec.Meta(gt=0)]
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A TOML table. Rules that span its keys raise `ValueError` in `__post_init__`."""


class Secret(Section, frozen=True):
    """Where a secret is kept: `{ env = "NAME" }` or `{ file = "PATH" }`. Never its value."""

    env: Text | None = None
    file: Text | None = None

    def __post_init__(self) -> None:
        if (self.env is None) == (self.file is None):
            raise ValueError("a secret needs either `env` or `file`")

    def reveal(self) -> str:
        try:
            text = Path(self.file).read_text() if self.file else os.environ.get(str(self.env), "")
        except OSError as error:
            raise UsageError(f"cannot read the secret in {self.file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"the secret in {self.file} is not text") from None
        if not text.strip():
            raise UsageError(f"the secret in {self.file or f'${self.env}'} is empty or not set")
        return text.strip()
