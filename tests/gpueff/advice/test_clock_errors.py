"""Judging a running job of which one node's clock is far off."""

import tracemalloc
from dataclasses import replace

from gpueff.advice.waits import find_wait
from gpueff.model.run import Run
from gpueff.settings.load import settings_from
from tests.rigs.builders import START, make_gpu, make_run


def test_looking_for_waits_takes_no_more_memory_for_a_clock_that_is_a_year_ahead():
    job = {"state": "RUNNING", "end": None, "nodes": ["n1", "n2"], "gpu_count": 2}
    one = make_run(make_gpu((1000, 95, 9000, 350)), **job)
    ahead = replace(one.records[0], node="n2", start=START + 365 * 86400)
    gpus, advice = Run(one.job, [*one.records, ahead]).gpus, settings_from({}).advice
    tracemalloc.start()
    try:
        assert find_wait(one.job, gpus, advice) is None
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
