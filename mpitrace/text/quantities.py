"""Times, sizes and ranks as users write them, for every command. Raises ValueError with advice."""

#: Beyond any real time or size, and small enough that a sum of two fits an int64.
LIMIT = 2**61

_NS = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "": 10**9}
_NS |= {"m": 60 * 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_BYTES = {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
} | {"b": 1, "": 1}


def time_ns(text: str) -> int:
    return _quantity(text, _NS, "90, 1.5s, 200ms, 10min or 2h")


def size_bytes(text: str) -> int:
    return _quantity(text, _BYTES, "500MB or 2GiB")


def _quantity(text: str, units: dict[str, int], example: str) -> int:
    text = text.strip().lower()
    number = text.rstrip("abcdefghijklmnopqrstuvwxyzµ")
    try:
        value = float(number) * units[text[len(number) :]]
    except (ValueError, KeyError):
        raise ValueError(f"write it like {example}") from None
    if not 0 <= value < LIMIT:
        raise ValueError("it is out of range")
    return round(value)


def rank_runs(text: str) -> list[range]:
    runs = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split("-")]
        if len(ends) > 2 or not all(map(str.isdecimal, ends)) or int(ends[0]) > int(ends[-1]):
            raise ValueError("write it like 0-3,8")
        runs.append(range(int(ends[0]), int(ends[-1]) + 1))
    return runs
