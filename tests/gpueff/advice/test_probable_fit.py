import pytest

from gpueff.advice.probable_fit import probable_fit, telling_peaks
from gpueff.inventory.catalog import recognise, recognise_device, slices_of
from gpueff.model.job import Job
from gpueff.model.peaks import Peaks
from gpueff.settings.advice import Advice

A100 = recognise_device("NVIDIA A100-SXM4-80GB")
LIGHT = Peaks(10, 3072, 3072, polls=120)


@pytest.mark.parametrize(
    ("util_pct", "mem_mib", "profile"),
    [(10, 3072, "1g.10gb"), (10, 9000, "1g.20gb"), (10, 35000, None), (100, 3072, None)],
)
def test_the_smallest_slice_with_room_is_chosen(util_pct, mem_mib, profile):
    fit = probable_fit(Peaks(util_pct, mem_mib, mem_mib), A100, slices_of(A100), Advice())
    assert (fit and fit.profile) == profile


@pytest.mark.parametrize("own", [recognise("mi250"), recognise("a100_3g.40gb"), recognise("t4")])
def test_an_unknown_model_a_slice_and_a_small_card_get_no_estimate(own):
    assert probable_fit(LIGHT, own, [A100, recognise("t4")], Advice()) is None


@pytest.mark.parametrize(
    "change",
    [
        {"state": "FAILED"},
        {"state": "TIMEOUT"},
        {"gpu_count": 2},
        {"elapsed_s": 60},
        {"peaks": Peaks(10, 3072, 3072, polls=2)},
        {"peaks": Peaks(None, 3072, None, polls=120)},
        {"peaks": None},
    ],
)
def test_peaks_tell_only_of_a_long_whole_run_on_one_gpu(change):
    facts = {"state": "COMPLETED", "gpu_count": 1, "elapsed_s": 3600, "peaks": LIGHT}
    assert telling_peaks(Job("lab", "1", 1, **facts), Advice()) == LIGHT
    assert telling_peaks(Job("lab", "1", 1, **facts | change), Advice()) is None
