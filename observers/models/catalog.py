"""Every kind of observer, by name."""

from observers.models.channelized import CHO, FCO, MultiSliceCHO, VolumetricCHO
from observers.models.matched import NPW, NPWE, Ideal, SpatioTemporalNPWE
from observers.models.observer import Observer
from observers.registry import Registry

OBSERVERS = Registry[Observer](
    "kind",
    "observer_sweep.observers",
    [CHO, MultiSliceCHO, VolumetricCHO, FCO, NPW, NPWE, SpatioTemporalNPWE, Ideal],
)
