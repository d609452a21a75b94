"""Figures as people read them."""

from collections.abc import Iterable


def _scaled(value: float, units: tuple[str, ...]) -> str:
    """Three significant digits, in the largest unit that leaves a digit before the point."""
    for unit in units:
        if abs(value) < 999.5 or unit == units[-1]:
            break
        value /= 1000
    whole = unit == units[0] or abs(value) >= 99.95
    return f"{value:,.{0 if whole else 1 if abs(value) >= 9.995 else 2}f} {unit}"


def format_ns(ns: float) -> str:
    return _scaled(ns, ("ns", "µs", "ms", "s"))


def format_bytes(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB"))


def format_change(share: float) -> str:
    """As "-11.6%", or as "×63,300" where a percentage would be hard to read."""
    return f"×{share + 1:,.0f}" if share >= 9 else f"{share:+.1%}" if round(share, 3) else "0.0%"


def counted(count: int, noun: str) -> str:
    """As "1 send" or "1,200 sends"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ordinal(number: int) -> str:
    endings = {} if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}
    return f"{number:,}{endings.get(number % 10, 'th')}"


def format_runs(runs: list[tuple[int, int]], most: int = 8) -> str:
    """Inclusive runs of numbers as "0-5, 7"."""
    texts = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:most]]
    rest = sum(last - first + 1 for first, last in runs[most:])
    return ", ".join(texts) + (f" and {rest:,} more" if rest else "")


def runs_of(numbers: Iterable[int]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1] = (runs[-1][0], number)
        else:
            runs.append((number, number))
    return runs


def format_ranks(ranks: Iterable[int]) -> str:
    """As "rank 3" or "ranks 0-5, 7"."""
    distinct = set(ranks)
    return f"rank{'' if len(distinct) == 1 else 's'} {format_runs(runs_of(distinct))}"
