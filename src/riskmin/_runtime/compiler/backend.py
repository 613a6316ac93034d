"""Optimising LLVM's IR for one CPU level, and emitting its object file."""

from typing import Any

from llvmlite import binding as llvm

from riskmin._runtime.native.cpu import TRIPLE, Level
from riskmin._runtime.native.loader import ENTRY_SYMBOL


def emit(module: Any, level: Level) -> bytes:
    machine = _target_machine(level)
    # This drops whatever is inlined or unused. With internal linkage LLVM would inline more, and take twice as long.
    _set_linkage(module, "linkonce_odr")
    _optimise(module, machine)
    _set_linkage(module, "internal")
    _check_imports(module)
    return machine.emit_object(module)


def _set_linkage(module: Any, linkage: str) -> None:
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY_SYMBOL:
            symbol.linkage = linkage


def _target_machine(level: Level) -> Any:
    """The settings with which LLVM's execution engine can link the code at any address."""
    relocation = {"x86": "static", "ppc": "pic"}.get(TRIPLE[:3], "default")
    features = ",".join(f"+{name}" for name in sorted(level.features))
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        cpu=level.llvm_cpu, features=features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization = True
    options.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _check_imports(module: Any) -> None:
    """Refuse code that calls into Numba's own libraries, which a process that loads it does not have."""
    for symbol in (*module.functions, *module.global_variables):
        if symbol.is_declaration and symbol.name.lower().lstrip("_").startswith(("numba", "nrt", "zn5numba", "svml")):
            raise TypeError(f"Compiled code cannot use {symbol.name}, which is a part of Numba's runtime.")
