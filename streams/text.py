"""Plain text for a terminal, in which users' names and values stay text."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, or not show."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    # Laid out here, since rich takes a millisecond a row and there may be thousands.
    if not rows:
        return
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    yield title
    for row in cells:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        )
        yield "  " + "  ".join(padded).rstrip()
    yield ""
