import os

import pytest

from gpueff.admin.setup.trust import closed_part, weaknesses


@pytest.fixture
def hook(tmp_path):
    path = tmp_path / "site" / "hooks" / "prolog"
    path.parent.mkdir(parents=True)
    path.touch()
    for part in (path, *path.parents[:2]):
        part.chmod(0o755)
    return path


def causes(path, below):
    found = weaknesses(str(path), {0, os.geteuid()})
    return [each.cause for each in found if str(below) in each.cause]


def test_a_sticky_directory_may_be_passed_but_not_relied_on(hook, tmp_path):
    site = hook.parents[1]
    site.chmod(0o1777)
    assert causes(hook, tmp_path) == []
    assert causes(site, tmp_path) == [f"everyone can write to {site}"]


@pytest.mark.parametrize(("mode", "who"), [(0o777, "everyone"), (0o775, "its group")])
def test_a_writable_directory_is_found_through_links(hook, tmp_path, mode, who):
    (tmp_path / "relative").symlink_to("site/hooks/../hooks")
    (tmp_path / "absolute").symlink_to(tmp_path / "relative")
    hook.parents[1].chmod(mode)
    assert set(causes(tmp_path / "absolute/prolog", tmp_path)) == {
        f"{who} can write to {hook.parents[1]}"
    }


def test_another_owner_is_found(hook):
    assert f"{hook} belongs to uid {os.geteuid()}" in [w.cause for w in weaknesses(str(hook), ())]


def test_a_circle_of_links_ends(tmp_path):
    (tmp_path / "a").symlink_to("a")
    assert causes(tmp_path / "a", tmp_path) == []


def test_a_directory_that_users_cannot_enter_is_found(tmp_path):
    tmp_path.chmod(0o700)
    assert tmp_path.is_relative_to(closed_part(str(tmp_path / "x")))
    assert closed_part("/bin/sh") is None
