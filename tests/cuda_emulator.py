"""A stand-in for the few parts of CuPy that riskmin uses. It compiles the CUDA source with g++, for `cuda_emulator.h`.

It lets a machine with no GPU check the kernels' logic, at about a millionth of the speed.
"""

import contextlib
import ctypes
import re
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

HEADER = Path(__file__).with_name("cuda_emulator.h")
PROPERTIES = {"name": b"emulator", "major": 12, "minor": 0, "sharedMemPerBlockOptin": 101_376, "totalGlobalMem": 10**9}

_one_launch_at_a_time = threading.Lock()


class Pointer:
    def __init__(self, ptr):
        self.ptr = ptr

    def memset_async(self, value, size):
        ctypes.memset(self.ptr, value, size)

    def copy_from_host_async(self, source, size):
        ctypes.memmove(self.ptr, source, size)

    def copy_to_host_async(self, destination, size):
        ctypes.memmove(destination, self.ptr, size)


class DeviceArray:
    """An array that can be sliced, but whose values only kernels and copies can reach."""

    def __init__(self, values):
        assert values.flags.c_contiguous
        self._values = values
        self.shape, self.dtype, self.size, self.nbytes = values.shape, values.dtype, values.size, values.nbytes
        self.data = Pointer(values.ctypes.data)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, rows):
        return DeviceArray(self._values[rows])


def empty(shape, dtype):
    """Its floats are NaNs, so that reading one before it is written shows."""
    values = np.empty(shape, dtype)
    values.view(np.uint8)[...] = 0xFF
    return DeviceArray(values)


class Kernel:
    max_dynamic_shared_size_bytes = 48 * 1024

    def __init__(self, launch):
        self._launch = launch
        launch.restype = ctypes.c_bool

    def __call__(self, grid, block, arguments, shared_mem):
        assert min(grid) > 0
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= PROPERTIES["sharedMemPerBlockOptin"]
        values = [np.array(each.data.ptr if isinstance(each, DeviceArray) else each) for each in arguments]
        pointers = np.array([value.ctypes.data for value in values])
        sizes = np.array([value.nbytes for value in values])
        how = np.array([*(*grid, 1)[:2], *block, shared_mem, len(values), pointers.ctypes.data, sizes.ctypes.data])
        with _one_launch_at_a_time:
            assert self._launch(ctypes.c_void_p(how.ctypes.data))


class RawModule:
    def __init__(self, code, options):
        self._code = code[code.rindex("#line 1") :]  # The header takes the place of the first file.
        self._options = options

    def compile(self):
        names = re.findall(r"__global__ void (?:__launch_bounds__\(.*?\)\s+)?(\w+)\(", self._code)
        launches = [
            f'extern "C" bool launch_{name}(emulator::Launch* how) {{ return emulator::launch({name}, *how); }}'
            for name in names
        ]
        # Fortified code would refuse to jump between stacks, and unique symbols would be shared among the programs.
        flags = ["-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-fno-gnu-unique", "-fno-strict-aliasing"]
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, "program.so")
            command = ["g++", *self._options, *flags, "-march=native", "-include", HEADER, "-xc++", "-", "-o", library]
            subprocess.run(command, input="\n".join([self._code, *launches]), text=True, check=True)
            self._library = ctypes.CDLL(str(library))

    def get_function(self, name):
        return Kernel(self._library[f"launch_{name}"])


class Stream(contextlib.nullcontext):
    def __init__(self, non_blocking=False):
        super().__init__()

    def synchronize(self):
        pass


cuda = SimpleNamespace(
    Device=contextlib.nullcontext,
    Stream=Stream,
    get_current_stream=Stream,
    runtime=SimpleNamespace(getDeviceProperties=lambda _: PROPERTIES),
)
