import pytest

from observers.models.matched import NPW
from observers.registry import Registry
from observers.settings import SettingError


@pytest.fixture
def registry(tmp_path, monkeypatch):
    (installed := tmp_path / "lab-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: lab\nVersion: 1.0\n")
    points = ["[lab]", "good = observers.models.matched:NPWE", "gone = no_such:X", "odd = math:pi"]
    (installed / "entry_points.txt").write_text("\n".join(points))
    monkeypatch.syspath_prepend(tmp_path)
    return Registry("kind", "lab", [NPW])


def test_installed_kinds_follow_the_built_in_ones_and_a_broken_one_harms_no_other(registry):
    assert registry.names() == ["npw", "gone", "good", "odd"]
    assert registry.parse({"kind": "good", "eye": "eckstein"}).eye_g == 2.6


@pytest.mark.parametrize(
    ("name", "message"),
    [("gone", "no_such:X, which fails to load"), ("odd", "must be a subclass"), ("god", "'good'")],
)
def test_a_kind_that_cannot_be_had_is_named(registry, name, message):
    with pytest.raises(SettingError, match=message):
        registry.find(name)
