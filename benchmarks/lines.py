"""Tables that are printed a line at a time, as plain text or as Markdown."""


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def megabytes(size):
    return f"{size / 1e6:.0f} MB"


def verdict(met):
    return "met" if met else "MISSED"


def table(widths, markdown):
    """Print the headings, which are the keys of `widths`, and return a function that prints a row."""

    def row(*cells):
        cells = [*map(str, cells), *[""] * (len(widths) - len(cells))]
        padded = (cell.ljust(width) for cell, width in zip(cells, widths.values(), strict=True))
        print(f"| {' | '.join(cells)} |" if markdown else "  ".join(padded).rstrip(), flush=True)

    print()
    row(*widths)
    if markdown:
        row(*["---"] * len(widths))
    return row
