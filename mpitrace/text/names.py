"""Shortens C++ kernel names to what tells them apart."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

#: How GCC, Nsight Systems and nvcc's own symbols spell a namespace without a name.
_UNNAMED = re.compile(r"\(anonymous namespace\)::|<unnamed>::|_GLOBAL__N_\w*::")
#: What ROCm and compilers put after a name.
_SUFFIX = re.compile(r"( ?\[clone [.\w]+\]|\.kd)+$")
#: Kernels that only run the functor in their template arguments, which is then the real name.
_GENERIC = re.compile(
    r"elementwise|reduce_kernel|_apply_kernel|parallel_launch|kernel_agent|^kentry$"
    r"|^(device_)?[kK]ernel(\dD?)?$|^(Multi|Block)?(Reduction|Kernel)(\dD)?$"
)
_TELLING = re.compile(r"\w*(?:Functor|functor|_kernel_cuda|_kernel_impl|_kernel|Ops)\w*")
#: Templates that only pass their first argument on.
_WRAPPER = re.compile(r"enable_|Parallel(For|Reduce|Scan)$")
#: Names that are still alike after so many telling words get a number.
MOST_WORDS = 6


class _Signature(NamedTuple):
    function: str
    #: Without their angle brackets.
    template_arguments: str | None


def short_name(name: str) -> str:
    """Without return type, namespaces, parameters and template arguments, as `gemm<…>`."""
    if not (signature := _signature(name)):
        return name
    function, arguments = signature
    if arguments is None:
        return function
    if re.fullmatch(r"[\w, ]{1,24}", simple := re.sub(r"\([a-z ]+\)(?=\d)", "", arguments)):
        return f"{function}<{simple.strip()}>"
    return f"{function}<{_functor(function, arguments[:2000]) or '…'}>"


def short_names(names: Iterable[str]) -> dict[str, str]:
    """Where short names are alike, adds the words in which they differ, as `gemm<…> [128]`."""
    alike = defaultdict(list)
    for name in sorted(set(names)):
        alike[short_name(name)].append(name)
    found, taken = {}, set(alike)
    for short, group in alike.items():
        if len(group) == 1:
            found[group[0]] = short
            continue
        words = {name: re.findall(r"\w+", name) for name in group}
        for number, (name, telling) in enumerate(_telling_words(words, MOST_WORDS).items(), 1):
            text = short if name == short else f"{short} [{', '.join(telling) or f'#{number}'}]"
            while text in taken and name != short:
                text += f" #{number}"
            taken.add(text)
            found[name] = text
    return found


def _telling_words(words: dict[str, list[str]], most: int) -> dict[str, list[str]]:
    """For each name, its word at each place where it parts from others that were alike so far."""
    if len(words) == 1 or not most:
        return {name: [] for name in words}
    columns = zip(*words.values(), strict=False)
    shortest = min(map(len, words.values()))
    place = next((at for at, column in enumerate(columns) if len(set(column)) > 1), shortest)
    branches: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
    for name, own in words.items():
        branches[tuple(own[place : place + 1])][name] = own[place + 1 :]
    return {
        name: [*word, *later]
        for word, branch in branches.items()
        for name, later in _telling_words(branch, most - 1).items()
    }


def _signature(name: str) -> _Signature | None:
    """None for what is no C++ function, such as `Memcpy HtoD (Pinned -> Device)`."""
    plain = _SUFFIX.sub("", _UNNAMED.sub("", name))
    if not (plain.startswith("void ") or plain.endswith((")", ">"))):
        return None
    outline, brackets = _outline(plain)
    qualified = r"(?:\w+(?:<>|\(\))*::)*"
    found = re.fullmatch(
        rf"(?:void |(?:typename )?[\w:]+(?:<>|::)[\w:]* )?{qualified}(\w+)(<>)?(\(\))?",
        outline[:1000],
    )
    if not found or not (found[2] or found[3]):
        return None
    return _Signature(found[1], brackets[-2 if found[3] else -1] if found[2] else None)


def _outline(text: str) -> tuple[str, list[str]]:
    """The text with its outermost brackets emptied, and what was in them."""
    outline, contents, opened, angles, parentheses = "", [], 0, 0, 0
    for bracket in re.finditer(r"[<>()]", text):
        was_open = angles or parentheses
        parentheses += {"(": 1, ")": -1}.get(bracket[0], 0)
        if not parentheses:  # Within them, < and > may be operators.
            angles += {"<": 1, ">": -1}.get(bracket[0], 0)
        if not was_open:
            outline += text[opened : bracket.start()] + ("()" if parentheses else "<>")
            opened = bracket.end()
        elif not (angles or parentheses):
            contents.append(text[opened : bracket.start()])
            opened = bracket.end()
    if angles or parentheses:  # Profilers cut very long names.
        return outline, [*contents, text[opened:]]
    return outline + text[opened:], contents


def _functor(function: str, arguments: str) -> str | None:
    if not _GENERIC.search(function):
        return None
    functors = _TELLING.findall(arguments)
    telling = [it for it in functors if not re.search(r"naryFunctor$|^gpu_kernel", it)] or functors
    types = (it.rpartition("::")[2] for it in re.findall(r"(?<![\w:(])[A-Za-z_][\w:]*", arguments))
    first = next((it for it in types if it and not _WRAPPER.match(it)), None)
    is_launcher = not re.search("elementwise|reduce_kernel|_apply_kernel|kernel_agent", function)
    return first if is_launcher else next(iter(telling), None)
