"""Model observers, displays and the visual system, as functions on arrays."""
