"""A breast tomosynthesis scanner: phantoms, projection and reconstruction.

Lengths are in mm. z is the height above the breast's support, y (rows) runs along the chest wall,
the way the source moves, and x (columns) runs from the chest wall to the nipple.
"""
