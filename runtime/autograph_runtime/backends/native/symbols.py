"""Names through which a module reaches what lies outside it, and the IR types that all share.

An address never appears in IR text, or cached machine code would be wrong in the next process.
A module declares a name instead, the declaration remembers the address, and the engine binds the
two when it loads the code. Bindings belong to one module: two modules may use one name for
different things. Within a module, declaring a name again returns the first declaration.

All pointers are opaque (`POINTER`), so llvmlite must be told the type at each access:
`builder.load(pointer, typ=F64)` and `builder.gep(pointer, [index], source_etype=F64)`.
"""

from collections.abc import Sequence

from llvmlite import ir

VOID = ir.VoidType()
POINTER = ir.PointerType()
I1 = ir.IntType(1)
I8 = ir.IntType(8)
I32 = ir.IntType(32)
I64 = ir.IntType(64)
F32 = ir.FloatType()
F64 = ir.DoubleType()


def declare_function(
    module: ir.Module,
    name: str,
    result: ir.Type,
    parameters: Sequence[ir.Type],
    address: int | None = None,
    owner: object = None,
) -> ir.Function:
    """Declare a C function, ready for `builder.call`.

    Without an `address`, the name is an LLVM intrinsic or is looked up in the process, which has
    libc, libm, pthreads and Python's C API. `owner` is kept alive as long as the machine code:
    pass whatever the address points into, such as a ctypes callback.
    """
    if name not in module.globals:
        function = ir.Function(module, ir.FunctionType(result, parameters), name)
        function.attributes.add("nounwind")
    return _bind(module.globals[name], address, owner)


def declare_data(
    module: ir.Module, name: str, address: int | None = None, owner: object = None
) -> ir.Value:
    """A constant `POINTER` whose value is `address`, or that of the process's variable `name`.

    `declare_data(module, "PyFloat_Type")` is C's `&PyFloat_Type`, and
    `declare_data(module, "constant.3", id(value), value)` is a borrowed `PyObject *`.
    LLVM assumes that such a pointer is not null, and that two names are two different objects.
    """
    if name not in module.globals:
        # An array of no elements is how LLVM spells an object of unknown size.
        variable = ir.GlobalVariable(module, ir.ArrayType(I8, 0), name)
        variable.type = POINTER
    return _bind(module.globals[name], address, owner)


def bindings(module: ir.Module) -> dict[str, tuple[int, object]]:
    """The address and owner of every name that was declared with an address."""
    return {
        name: value.binding for name, value in module.globals.items() if hasattr(value, "binding")
    }


def stack_slot(builder: ir.IRBuilder, element: ir.Type, count: int = 1) -> ir.Value:
    """A `POINTER` to room for `count` elements, reserved once per call even inside a loop."""
    entry = builder.function.entry_basic_block
    if builder.block is entry:
        slot = builder.alloca(ir.ArrayType(element, count))
    else:
        prologue = ir.IRBuilder(entry)
        prologue.position_at_start(entry)
        slot = prologue.alloca(ir.ArrayType(element, count))
    slot.type = POINTER
    return slot


def stack_array(builder: ir.IRBuilder, element: ir.Type, values: Sequence[ir.Value]) -> ir.Value:
    """A `stack_slot` that holds `values`."""
    slot = stack_slot(builder, element, len(values))
    for index, value in enumerate(values):
        builder.store(value, builder.gep(slot, [I64(index)], source_etype=element))
    return slot


def _bind(declaration: ir.GlobalValue, address: int | None, owner: object) -> ir.GlobalValue:
    if address is None:
        return declaration
    if not hasattr(declaration, "binding"):
        declaration.binding = (address, owner)
    elif declaration.binding[0] != address:
        raise ValueError(f"the symbol {declaration.name!r} is already bound to another address")
    return declaration
