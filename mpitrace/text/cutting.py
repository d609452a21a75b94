"""Cuts texts to a width on the screen."""

from collections import defaultdict

from rich.cells import cell_len, set_cell_size


def cut(text: str, width: int) -> str:
    return text if cell_len(text) <= width else set_cell_size(text, width - 1) + "…"


def cut_apart(texts: set[str], width: int) -> dict[str, str]:
    """Cuts each text at its end; but those that would then look alike keep where they differ."""
    cuts, alike = {text: cut(text, width) for text in texts}, defaultdict(list)
    for text, shown in cuts.items():
        alike[shown].append(text)
    for group in (it for it in alike.values() if len(it) > 1 and width > 4):
        head = set_cell_size(group[0], width // 3).rstrip() + "…"
        room, first, last = width - cell_len(head), min(group), max(group)
        shared = next((at for at, it in enumerate(first) if it != last[at]), len(first))
        # Some of what they share stays, so that a number or a word is not torn apart.
        start = max(min(shared - room // 4, max(map(len, group)) - room), 0)
        tails = cut_apart({text[start:] for text in group}, room)
        cuts |= {text: head + tails[text[start:]] for text in group}
    return cuts
