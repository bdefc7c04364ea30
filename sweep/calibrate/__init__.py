"""Match a model observer to human results."""

from sweep.calibrate.fitting import fit

__all__ = ["fit"]
