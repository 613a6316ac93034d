"""A kernel model on far fewer vectors, with a bound on the change of its scores."""

from riskmin._runtime.garbage import collector_paused

with collector_paused():
    from riskmin._base.compressed import Change
    from riskmin.compression._compress import compress

__all__ = ["Change", "compress"]
