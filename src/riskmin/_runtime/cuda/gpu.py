"""The GPU's memory, streams and programs. CuPy allocates, copies and compiles, and all arithmetic is in our kernels."""

import contextlib
import functools
import importlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from riskmin._runtime.stopwatch import compiling
from riskmin._runtime.types import Array

#: A contiguous `cupy.ndarray`.
DeviceArray: TypeAlias = Any

#: The values of a `device` parameter.
DEVICES = ("cpu", "cuda")

# The first generation whose tensor cores multiply 16 rows of float64 at a time.
_MIN_CAPABILITY = (9, 0)
_PRIMITIVES = Path(__file__).with_name("primitives.cuh")


def open_device(device: str) -> "Gpu | None":
    """The GPU that a `device` parameter asks for, or None for the CPU."""
    if device == "cpu":
        return None
    with compiling.running():  # Starting CUDA does not count against a time limit.
        return _first_gpu()


@functools.cache
def open_device_if_present(device: str) -> "Gpu | None":
    """`open_device`, for a prediction, which the CPU makes where there is no GPU."""
    with contextlib.suppress(ValueError):
        return open_device(device)
    return None


@functools.cache
def _first_gpu() -> "Gpu":
    try:
        cupy = importlib.import_module("cupy")
    except ImportError as error:
        raise _unavailable("CuPy, which cannot be imported. Install riskmin with its extra 'gpu'") from error
    try:
        properties = cupy.cuda.runtime.getDeviceProperties(0)
    except RuntimeError as error:
        raise _unavailable(f"an NVIDIA GPU, but CUDA finds none ({error}). Check what nvidia-smi says") from error
    if (properties["major"], properties["minor"]) < _MIN_CAPABILITY:
        found = f"{properties['name'].decode()} has {properties['major']}.{properties['minor']}"
        raise _unavailable(f"a GPU of compute capability 9.0 or later, but the {found}. Use a newer GPU")
    return Gpu(cupy, properties)


def _unavailable(need: str) -> ValueError:
    return ValueError(f"The device 'cuda' needs {need}, or use the device 'cpu'.")


class Program:
    """Compiled CUDA source."""

    def __init__(self, module: Any, max_shared_bytes: int) -> None:
        self._module = module
        self._max_shared_bytes = max_shared_bytes
        self._kernels: dict[str, Any] = {}

    def launch(self, name: str, grid: tuple[int, ...], n_threads: int, *arguments: Any, shared_bytes: int = 0) -> None:
        """Queue a kernel on the current stream. It takes a Python int as a `long long`, and a float as a `double`."""
        if name not in self._kernels:
            kernel = self._module.get_function(name)
            if shared_bytes:
                kernel.max_dynamic_shared_size_bytes = self._max_shared_bytes
            self._kernels[name] = kernel
        self._kernels[name](grid, (n_threads,), arguments, shared_mem=shared_bytes)


class Gpu:
    """The first visible GPU. Any threads may use it at once, each inside `stream`."""

    def __init__(self, cupy: Any, properties: dict[str, Any]) -> None:
        self.name: str = properties["name"].decode()
        #: The most dynamic shared memory that a block of threads may have, beside a little that is static.
        self.max_shared_bytes: int = properties["sharedMemPerBlockOptin"] - 1024
        self._total_bytes: int = properties["totalGlobalMem"]
        self._cupy = cupy
        self._programs: dict[Any, Program] = {}
        self._compiler_lock = threading.Lock()
        # CuPy reuses freed memory only on the stream that had it, so streams are kept, and lent out.
        self._idle_streams: list[Any] = []

    @contextlib.contextmanager
    def stream(self) -> Iterator[None]:
        """Give this thread a stream of its own, whose work is done when the context ends."""
        cuda = self._cupy.cuda
        with cuda.Device(0):
            try:
                stream = self._idle_streams.pop()
            except IndexError:
                stream = cuda.Stream(non_blocking=True)
            try:
                with stream:
                    yield
            finally:
                stream.synchronize()
                self._idle_streams.append(stream)

    def program(self, source: Path, **macros: int) -> Program:
        """Compile a file after `primitives.cuh`. CuPy keeps the result on disk, for later processes."""
        key = (source, *macros.items())
        if key not in self._programs:
            with compiling.running(), self._compiler_lock:
                if key not in self._programs:
                    self._programs[key] = self._compile(source, macros)
        return self._programs[key]

    def _compile(self, source: Path, macros: dict[str, int]) -> Program:
        # CuPy's cache would not notice a change in an included file.
        code = "".join(f'#line 1 "{path.name}"\n{path.read_text("ascii")}' for path in (_PRIMITIVES, source))
        options = ("--std=c++17", *(f"-D{name}={int(value)}" for name, value in macros.items()))
        module = self._cupy.RawModule(code=code, options=options)
        module.compile()
        return Program(module, self.max_shared_bytes)

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        try:
            return self._cupy.empty(shape, dtype)
        except MemoryError as error:
            n_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
            raise MemoryError(
                f"The {self.name}, with {self._total_bytes / 1e9:.0f} GB, has no room for {n_bytes / 1e6:,.0f} MB "
                "more. A fit needs about 20 bytes for each entry of X, as a dense matrix. End other programs on the "
                "GPU, use fewer rows or features, or use the device 'cpu'."
            ) from error

    def zeros(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        array = self.empty(shape, dtype)
        array.data.memset_async(0, array.nbytes)
        return array

    def upload(self, array: Array, dtype: DTypeLike) -> DeviceArray:
        """A copy on the GPU."""
        copy = self.empty(array.shape, dtype)
        self.write(array, copy)
        return copy

    def write(self, array: Array, out: DeviceArray) -> None:
        """Copy to the GPU. CUDA has read the array when this returns, as it is not in pinned memory."""
        array = np.ascontiguousarray(array, out.dtype)
        assert array.size == out.size
        out.data.copy_from_host_async(array.ctypes.data, array.nbytes)

    def download(self, array: DeviceArray) -> Array:
        """A copy in the CPU's memory, once the stream's work is done."""
        out = np.empty(array.shape, array.dtype)
        self.read(array, out)
        return out

    def read(self, array: DeviceArray, out: Array) -> None:
        """`download`, to a C-ordered array."""
        assert out.flags.c_contiguous
        assert out.nbytes == array.nbytes
        array.data.copy_to_host_async(out.ctypes.data, out.nbytes)
        self.wait()

    def wait(self) -> None:
        """Return when the stream's work is done."""
        self._cupy.cuda.get_current_stream().synchronize()


def address(array: DeviceArray | None) -> int:
    """A pointer, for a `record`. The array must outlive the kernel that uses it."""
    return 0 if array is None else array.data.ptr


def record(*fields: int | float) -> Array:
    """A C structure for a kernel's argument. Each field takes 8 bytes: a pointer, a `long long` or a `double`."""
    return np.array([fields], _layout(tuple([isinstance(field, float) for field in fields])))


@functools.cache
def _layout(are_floats: tuple[bool, ...]) -> np.dtype[Any]:
    return np.dtype([("", np.float64 if is_float else np.int64) for is_float in are_floats])
