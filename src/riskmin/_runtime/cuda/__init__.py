"""An NVIDIA GPU, reached through CuPy, which is imported only when one is asked for."""

from riskmin._runtime.cuda.gpu import (
    DEVICES,
    DeviceArray,
    Gpu,
    Program,
    address,
    open_device,
    open_device_if_present,
    record,
)

__all__ = ["DEVICES", "DeviceArray", "Gpu", "Program", "address", "open_device", "open_device_if_present", "record"]
