import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweep.errors import InputError
from sweep.study import load
from tests.studies import READER, study


def pairs(grid):
    points = load(study(grid=grid, display={})).points()
    return [(p.acquisition.noise_level, p.display.contrast) for p in points]


AXES = {"acquisition": {"noise_level": [0, 5]}, "display.contrast": [20, 100]}


def test_axes_cross_in_the_order_of_the_file():
    assert pairs(AXES) == [(0, 20), (0, 100), (5, 20), (5, 100)]


def test_zipped_axes_move_together():
    assert pairs(AXES | {"zip": [["acquisition.noise_level", "display.contrast"]]}) == [
        (0, 20),
        (5, 100),
    ]


def test_listed_points_are_added_and_take_the_study_for_the_rest():
    assert pairs(AXES | {"points": [{"acquisition": {"noise_level": 9}}]})[4:] == [(9, 486)]


def test_listed_points_alone_are_the_whole_grid():
    listed = [{"acquisition.noise_level": 9}, {"display": {"contrast": 3}}]
    assert pairs({"points": listed}) == [(9, 486), (0, 3)]


def test_an_exclusion_removes_every_point_that_it_describes():
    assert pairs(AXES | {"exclude": [{"display": {"contrast": 100}}]}) == [(0, 20), (5, 20)]
    rule = {"display.contrast": [20, 100], "acquisition.noise_level": 5}
    assert pairs(AXES | {"exclude": [rule]}) == [(0, 20), (0, 100)]


def test_a_value_of_a_log_range_is_excluded_as_it_is_printed():
    grid = {"display.contrast": {"from": 10, "to": 100, "steps": 3, "scale": "log"}}
    assert pairs(grid | {"exclude": [{"display.contrast": 31.6228}]}) == [(0, 10), (0, 100)]


def test_ranges_give_the_numbers_that_a_person_would_type():
    linear = {"acquisition.noise_level": {"from": 0, "to": 0.5, "steps": 6}}
    assert [noise for noise, _ in pairs(linear)] == [0, 0.1, 0.2, 0.3, 0.4, 0.5]
    counts = {"observers.reader.channels.count": {"from": 1, "to": 8, "steps": 4, "scale": "log"}}
    assert [p.observer.channels.count for p in load(study(grid=counts)).points()] == [1, 2, 4, 8]


def test_a_list_setting_is_swept_as_a_list_of_lists():
    points = load(study(grid={"display.window": np.array([[0, 9], [1, 8]]).tolist()})).points()
    assert [p.display.window for p in points] == [(0, 9), (1, 8)]


def test_an_observers_axis_moves_that_observer_alone():
    grid = {"observers.b.channels.count": [2, 4]}
    points = load(study(observers={"a": READER, "b": READER}, grid=grid)).points()
    assert {(p.name, p.observer.channels.count) for p in points} == {("a", 3), ("b", 2), ("b", 4)}


@pytest.mark.parametrize(("kind", "default"), [("mscho", "laguerre_gauss"), ("fco", "dog")])
def test_a_setting_of_the_default_channels_is_an_axis(kind, default):
    given = study(observers={"a": {"kind": kind}}, grid={"observers.a.channels.count": [2, 4]})
    found = [point.observer.channels for point in load(given).points()]
    assert [(one.kind, one.count) for one in found] == [(default, 2), (default, 4)]


def test_a_swept_kind_keeps_only_its_own_keys():
    points = load(study(grid={"observers.reader.kind": ["cho", "mscho", "npw"]})).points()
    assert [getattr(p.observer, "slices", None) for p in points] == [None, 3, 3]


def test_sets_cross_with_the_grid_and_their_labels_can_be_excluded():
    sets = [{"store": f"{dose}.zarr", "labels": {"Dose": dose}} for dose in (1, 2.5)]
    grid = {"seed": [1, 2], "exclude": [{"labels": {"dose": 1}, "seed": 2}]}
    points = load(study(images={"sets": sets}, grid=grid)).points()
    assert [(dict(p.images.labels)["dose"], p.seed) for p in points] == [(1, 1), (2.5, 1), (2.5, 2)]


def test_sweeping_vision_turns_the_display_on_and_viewing_does_not():
    assert load(study(grid={"vision.masking": [True]})).points()[0].display is not None
    assert load(study(viewing={"distance_cm": 50})).points()[0].display is None


def test_a_huge_grid_is_refused_before_it_is_expanded():
    huge = {"from": 2, "to": 9, "steps": 1_000_000}
    with pytest.raises(InputError, match=r"grid: makes 1,000,000,000,000 rows.*limit is 2,000,000"):
        load(study(grid={"display.contrast": huge, "viewing.distance_cm": huge}))


@given(st.lists(st.integers(1, 4), min_size=3, max_size=3))
def test_a_crossed_grid_has_every_combination_once(sizes):
    keys = ["seed", "signal.amplitude", "observers.reader.channels.count"]
    grid = {key: range(1, size + 1) for key, size in zip(keys, sizes, strict=True)}
    points = load(study(grid=grid)).points()
    assert len(points) == len(set(points)) == math.prod(sizes)
