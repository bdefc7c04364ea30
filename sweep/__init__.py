"""Parameter sweeps of model observers: a study in, a table out."""
