"""Workers that we start import this, to load what tasks need while the scheduler starts."""

import importlib

for module in ("sweep.engine.tasks", "sweep.engine.fitting", "scipy.fft", "scipy.special"):
    importlib.import_module(module)
