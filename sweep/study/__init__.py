"""A study file, its grid, and what each of its points reads."""

from sweep.study.grid import Axis
from sweep.study.images import Images
from sweep.study.point import Point, Subset
from sweep.study.study import Study, load

__all__ = ["Axis", "Images", "Point", "Study", "Subset", "load"]
