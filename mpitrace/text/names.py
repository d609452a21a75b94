"""Shortens C++ kernel names to what tells them apart."""

import re

#: Kernels that only run the functor in their template arguments, which is then the real name.
_GENERIC = re.compile(
    r"elementwise|reduce_kernel|_apply_kernel|parallel_launch|kernel_agent|^Kernel\d*$"
)
_TELLING = re.compile(r"\w*(?:Functor|functor|_kernel_cuda|_kernel_impl|_kernel|Ops)\w*")


def short_name(name: str) -> str:
    """Without return type, namespaces, parameters and template arguments, as `gemm<…>`."""
    plain = name.replace("(anonymous namespace)::", "")
    qualified = re.match(r"(?:void )?([\w:]+)(?:(<)|\()", plain)
    if qualified is None or not (plain.startswith("void ") or plain.endswith((")", ">"))):
        return name
    base = qualified[1].rpartition("::")[2] or name
    if not qualified[2]:
        return base
    arguments = plain[qualified.end() :]
    if simple := re.match(r"([\w, ]{1,24})>", arguments):
        return f"{base}<{simple[1]}>"
    functors = _TELLING.findall(arguments[:2000]) if _GENERIC.search(base) else []
    telling = [it for it in functors if not re.search(r"naryFunctor$|^gpu_kernel", it)] or functors
    return f"{base}<{telling[0] if telling else '…'}>"
