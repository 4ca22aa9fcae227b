"""What the CPU that runs this process can do."""

import functools

import llvmlite.binding as llvm


@functools.cache
def features() -> frozenset[str]:
    """LLVM's names for the instruction set extensions that the CPU has."""
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


def vector_bytes() -> int:
    """The width of the widest vector registers."""
    if "avx512f" in features():
        return 64
    return 32 if "avx" in features() else 16


def has_fma() -> bool:
    """Whether `llvm.fma` is one instruction. On x86 that is an extension, elsewhere a given."""
    return "fma" in features() or "sse2" not in features()


@functools.cache
def description() -> tuple[str, str, str]:
    """The target triple, CPU name and feature string to compile for."""
    flags = llvm.get_host_cpu_features().flatten()
    if "avx512vbmi2" in features():
        # LLVM avoids 512-bit vectors on all Intel CPUs, but only older ones slow down for them.
        flags += ",-prefer-256-bit"
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), flags
