"""Every kind of background and signal, by name."""

from observers.imaging.backgrounds import Background, PowerLaw, White
from observers.imaging.lesions import Calcifications, Irregular, Spiculated
from observers.imaging.lumpy import ClusteredLumpy, Lumpy
from observers.imaging.signals import Disc, FromFile, Gaussian, Signal, Sphere
from observers.registry import Registry

BACKGROUNDS = Registry[Background](
    "generate", "observer_sweep.backgrounds", [White, PowerLaw, Lumpy, ClusteredLumpy]
)
SIGNALS = Registry[Signal](
    "shape",
    "observer_sweep.signals",
    [Gaussian, Disc, Sphere, Irregular, Spiculated, Calcifications, FromFile],
)
