import threading

import pytest

from gpueff.base.errors import GpueffError
from gpueff.base.patience import within


def test_work_that_hangs_is_left_behind():
    answered = threading.Event()
    with pytest.raises(GpueffError, match="does not answer"):
        within(0.01, answered.wait, "the home does not answer")
    answered.set()


def test_its_answer_or_its_error_comes_back():
    assert within(60, lambda: 7, "") == 7
    with pytest.raises(ZeroDivisionError):
        within(60, lambda: 1 / 0, "")
