"""Turns an LLVM module into machine code for this CPU, loaded in this process.

    module = ir.Module()
    ...                                     # define "kernel"; see `symbols` for outside names
    code = compile_module(module)
    address = code.address("kernel")        # valid while `code` is alive

The contract with those who write the IR:

- Every definition that is not `internal` or `private` is exported and compiled on its own. Give
  helpers `linkage = "internal"`, so that they vanish once inlined.
- Arithmetic is done as written: no reassociation and no contraction into FMA, unless an
  instruction asks for it with `flags=("reassoc",)` or `("contract",)`. A float reduction
  therefore vectorises only if its additions carry `reassoc`.
- Allocas in the entry block become registers (see `symbols.stack_slot`), and loops and straight
  code are vectorised. Loops over `noalias` pointer arguments need no overlap checks.
  Pass each loop to `tune_loop`.
- The disk cache is keyed by the IR text. Keep addresses, `id`s and process-wide counters out of it.
- The module needs no triple or data layout. LLVM's own runtime library is not linked, so avoid
  what needs it: `llvm.powi`, 128-bit division and conversions between `half` and `double`.

Any thread may compile, and a forked child may both run and compile code. No global LLVM option or
symbol is touched, so Numba can share the process.
"""

import ctypes
import functools
import itertools
import os
import re
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import llvmlite
import llvmlite.binding as llvm
from llvmlite import ir

from autograph_runtime.backends.native import cache, host, symbols

_Output = TypeVar("_Output")

_PIPELINE = {
    "speed_level": 2,
    "loop_vectorization": True,
    "slp_vectorization": True,
    "loop_interleaving": False,  # It costs a third of the compile time: see `tune_loop`.
    "loop_unrolling": True,
}
_CODE_GENERATION = {"opt": 2, "reloc": "pic", "codemodel": "small"}

_EXPORTED = re.compile(
    r'^(?:define (?!internal|private)[^@]*@"?([^"(]+)"?\(|@"?([^" ]+)"? = (?:global|constant) )',
    re.MULTILINE,
)

_library_numbers = itertools.count()

# One lock covers all use of LLVM, and a fork waits for it, so that no child inherits LLVM in the
# middle of a change. It is llvmlite's own lock, since finalisers and Numba enter LLVM too.
_lock: threading.RLock = llvm.ffi.lib._lock._lock
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)


class MachineCode:
    """A loaded module. Its code and data are unmapped when this object is collected."""

    def __init__(self, source: str, library: Any, owners: list[object], from_cache: bool) -> None:
        self.source = source
        self.from_cache = from_cache
        self._library = library
        self._owners = owners

    def address(self, name: str) -> int:
        """Where the exported function or variable `name` is."""
        return int(self._library[name])

    def function(self, name: str, result: Any, *parameters: Any) -> Callable[..., Any]:
        """A ctypes function that keeps this code alive, and releases the GIL while it runs."""
        function: Any = ctypes.CFUNCTYPE(result, *parameters)(self.address(name))
        function.code = self
        return function  # type: ignore[no-any-return]

    def optimized_ir(self) -> str:
        """The IR after optimisation. This compiles again, so it is for people and tests."""
        return optimized_ir(self.source)

    def assembly(self) -> str:
        """The machine code as text. This compiles again, so it is for people and tests."""
        return assembly(self.source)


def optimized_ir(source: str) -> str:
    return _translate(source, str)


def assembly(source: str) -> str:
    return _translate(source, lambda module: str(_machine().emit_assembly(module)))


def compile_module(
    module: ir.Module | str, addresses: Mapping[str, int] | None = None
) -> MachineCode:
    """Compile a module or IR text, or fetch it from the disk cache, and load it.

    A declared name is bound to its entry in `addresses`, or the address that it was declared with
    (see `symbols`), or the process's symbol of that name. Invalid IR and a name that is none of
    these raise `RuntimeError`.
    """
    source = str(module)
    bindings = {} if isinstance(module, str) else symbols.bindings(module)
    imports = {name: address for name, (address, _) in bindings.items()} | dict(addresses or {})

    settings = (llvmlite.__version__, llvm.llvm_version_info, _PIPELINE, _CODE_GENERATION)
    key = cache.key(source, repr(settings), *host.description())
    object_code = cache.load(key)
    from_cache = object_code is not None
    if object_code is None:
        object_code = _translate(source, lambda module: bytes(_machine().emit_object(module)))
        cache.store(key, object_code)

    exports = [function or variable for function, variable in _EXPORTED.findall(source)]
    library = _link(object_code, imports, exports)
    return MachineCode(source, library, [owner for _, owner in bindings.values()], from_cache)


def tune_loop(
    back_edge: ir.Instruction, interleave: int = 1, vectorize: bool = True, unroll: int = 1
) -> None:
    """Mark the branch that returns to a loop's start. Worth doing for every loop.

    It stops LLVM from unrolling a loop of unknown length, which can triple the compile time and
    seldom gains anything; short loops of known length still unroll. If the loop is vectorised, each
    trip handles `interleave` vectors. More than 1 pays where the latency of one chain of
    instructions sets the pace: 4 for a long reduction, and 2 gains a tenth on `mathlib` calls.
    `unroll` asks for that many copies of the body after all.
    """
    module = back_edge.module
    hints = [["llvm.loop.unroll.runtime.disable"]]
    if unroll > 1:
        hints = [["llvm.loop.unroll.count", symbols.I32(unroll)]]
    if not vectorize:
        hints.append(["llvm.loop.vectorize.width", symbols.I32(1)])
    if interleave > 1:
        hints.append(["llvm.loop.interleave.count", symbols.I32(interleave)])
    nodes = [module.add_metadata(hint) for hint in hints]
    # A loop's identity is a node that refers to itself.
    identity = ir.MDValue(module, [], name=str(len(module.metadata)))
    identity.operands = (identity, *nodes)
    back_edge.set_metadata("llvm.loop", identity)


def once(build: Callable[[], _Output]) -> Callable[[], _Output]:
    """Like `functools.cache`, but threads that race for the first result all get the same one."""
    cached = functools.cache(build)

    @functools.wraps(build)
    def locked() -> _Output:
        with _lock:
            return cached()

    return locked


class SupportLibrary:
    """A module that is compiled once per process, at first use, for other modules to call.

        @SupportLibrary
        def lists(module):
            ...                             # define "list_append"

        builder.call(lists.declare(builder.module, "list_append"), [items, item])

    Its functions cost their callers no compile time, and cannot be inlined into them.
    """

    def __init__(self, define: Callable[[ir.Module], None]) -> None:
        @once
        def load() -> tuple[ir.Module, MachineCode]:
            module = ir.Module()
            define(module)
            return module, compile_module(module)

        self._load = load

    @property
    def code(self) -> MachineCode:
        """The library's machine code."""
        return self._load()[1]

    def declare(self, module: ir.Module, name: str) -> ir.Function:
        """Declare the library's function `name` in `module`, with the type it was defined with."""
        definitions, code = self._load()
        signature = definitions.globals[name].ftype
        return symbols.declare_function(
            module, name, signature.return_type, signature.args, code.address(name), code
        )


def _translate(source: str, emit: Callable[[llvm.ModuleRef], _Output]) -> _Output:
    # A context of its own gives back the module's types and constants afterwards.
    with _lock, llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        machine = _machine()
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _optimize(module, machine)
        return emit(module)


def _optimize(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> None:
    with llvm.create_pipeline_tuning_options() as options:
        for name, value in _PIPELINE.items():
            setattr(options, name, value)
        with llvm.create_pass_builder(machine, options) as builder:
            # An unrolled loop repeats its nests, and each kind need be optimised only once.
            merging = llvm.create_new_module_pass_manager()
            merging.add_merge_functions_pass()
            for passes in (merging, builder.getModulePassManager()):
                passes.run(module, builder)
                # llvmlite's `close` does not free a pass manager: a base class hides `_dispose`.
                llvm.newpassmanagers.NewPassManager._dispose(passes)
                passes.detach()


def _link(object_code: bytes, imports: Mapping[str, int], exports: list[str]) -> Any:
    library = llvm.JITLibraryBuilder().add_object_img(object_code).add_current_process()
    for name, address in imports.items():
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    with _lock:
        return library.link(_linker(), f"autograph.{next(_library_numbers)}")


@functools.cache
def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = host.description()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, **_CODE_GENERATION)


@functools.cache
def _linker() -> llvm.LLJIT:
    # JITLink keeps a module's sections together, as the small code model needs.
    return llvm.create_lljit_compiler(_machine(), use_jit_link=True)
