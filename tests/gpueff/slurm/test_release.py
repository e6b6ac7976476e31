import pytest

from gpueff.slurm.release import SLICES_COME_LAST, Release, parse_release


@pytest.mark.parametrize(
    ("text", "release", "name"),
    [
        ("slurm-wlm 22.05.8\n", Release(22, 5, 8), "22.05"),
        ("slurm 24.11.0-0rc1", Release(24, 11, 0), "24.11"),
        ("25.5.1", Release(25, 5, 1), "25.05"),  # As pip writes pyslurm's.
        ("23.02", Release(23, 2, 0), "23.02"),
    ],
)
def test_each_way_of_writing_a_release(text, release, name):
    assert (parse_release(text), release.name) == (release, name)


def test_a_quirk_holds_from_its_release_on_and_not_for_an_unknown_one():
    texts = ("22.05.11", "23.02.6", "23.02.7", "23.02.10", "23.11.0", "no version")
    found = [SLICES_COME_LAST.applies_to(parse_release(text)) for text in texts]
    assert found == [False, False, True, True, True, False]
