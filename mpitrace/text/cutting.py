"""Cuts texts to a width on the screen."""

from collections import Counter, defaultdict

from rich.cells import cell_len, set_cell_size


def cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def cut_apart(texts: set[str], width: int) -> dict[str, str]:
    """Cuts each text at its end; but those that would then look alike keep where they differ."""
    cuts, by_head = {text: cut(text, width) for text in texts}, defaultdict(list)
    repeats = Counter(cuts.values())
    for text, shown in cuts.items():
        if repeats[shown] > 1 and width > 4:
            by_head[set_cell_size(text, width // 3).rstrip() + "…"].append(text)
    for head, group in by_head.items():
        room, first, last = width - cell_len(head), min(group), max(group)
        shared = next((at for at, it in enumerate(first) if it != last[at]), len(first))
        # Some of what they share stays, so that a number or a word is not torn apart.
        start = max(min(shared - room // 4, max(map(len, group)) - room), 0)
        tails = cut_apart({text[start:] for text in group}, room)
        cuts |= {text: head + tails[text[start:]] for text in group}
    return cuts
