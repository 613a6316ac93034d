"""The CPU levels that a wheel has code for, and the choice among them."""

import os
from typing import NamedTuple

from llvmlite import binding as llvm


class Level(NamedTuple):
    """A set of instructions to compile for."""

    name: str
    llvm_cpu: str
    #: LLVM's names for the features that the code may use, all of which a machine must have.
    features: frozenset[str] = frozenset()
    #: The width that arrays are laid out for. A CPU with narrower registers uses two for each.
    register_bytes: int = 32
    #: The feature with which some CPUs of this level take a step of an integer dot product in one instruction.
    vnni: str | None = None

    def with_vnni(self) -> "Level":
        if self.vnni is None:
            return self
        return self._replace(name=f"{self.name}-vnni", features=self.features | {self.vnni}, vnni=None)


# These are the levels of the x86-64 psABI. The baseline is that of NumPy's own wheels.
_V2 = frozenset({"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"})
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}
_X86_64 = (
    Level("avx512", "x86-64-v4", _V4, register_bytes=64, vnni="avx512vnni"),
    Level("avx2", "x86-64-v3", _V3, vnni="avxvnni"),
    Level("baseline", "x86-64-v2", _V2),
)
_ARM64 = (Level("baseline", "generic"),)
_BY_ARCHITECTURE = {"x86_64": _X86_64, "aarch64": _ARM64, "arm64": _ARM64}

TRIPLE: str = llvm.get_process_triple()
#: The levels of this platform, from the best down.
LEVELS: tuple[Level, ...] = _BY_ARCHITECTURE.get(TRIPLE.partition("-")[0], ())


def choose_level(features: frozenset[str], highest: str = "") -> Level:
    """The best level, up to the one named `highest`, that a CPU with these features can run.

    If there is none, it is the CPU itself, for which riskmin compiles on first use.
    """
    names = [level.name for level in LEVELS]
    if highest and highest not in names:
        raise ValueError(f"RISKMIN_CPU is {highest!r}, but the CPU levels of this platform are {names}.")
    for level in LEVELS[names.index(highest) if highest else 0 :]:
        if level.features <= features:
            return level if level.vnni in features else level._replace(vnni=None)
    # A model's name would imply features, which a virtual machine may hide.
    return Level("host", "", features)


def host_features() -> frozenset[str]:
    """The features that both this CPU and the operating system support."""
    try:
        return frozenset(name for name, is_present in llvm.get_host_cpu_features().items() if is_present)
    except RuntimeError:  # LLVM cannot tell on some platforms.
        return frozenset()


#: The level of this process. Modules read its width as they are imported.
level = choose_level(host_features(), os.environ.get("RISKMIN_CPU", ""))
