"""A coordinator's part of a history holds nothing of another account."""

from gpueff.advice.history import MAX_RUNS, history_from
from gpueff.model.codec import encode
from gpueff.model.history_parts import part_of
from gpueff.model.workload import script_workload
from gpueff.settings.load import settings_from
from tests.gpueff.advice.sites import SLICES, site
from tests.rigs.builders import START, make_run


def long_history(first_account):
    """Ten runs under that account, which later runs under physics have pushed into the sums."""
    accounts = [first_account] * 10 + ["physics"] * MAX_RUNS
    job = {"uid": 7, "workload": script_workload("lab", 7, "/train.sh")}
    runs = [
        make_run(job_id_raw=n + 1, start=START + n * 86400, account=account, **job)
        for n, account in enumerate(accounts)
    ]
    history = history_from(runs, site(SLICES), settings_from({}))
    assert history.days
    assert any(advice.days for advice in history.advice)
    return history


def test_sums_with_another_accounts_runs_are_left_out():
    part = part_of(long_history("biology"), lambda run: run.account == "physics")
    assert (len(part.runs), part.days) == (MAX_RUNS, {})
    assert not any(advice.days or advice.job_id == "1" for advice in part.advice)
    assert b"biology" not in encode(part)


def test_an_accounts_own_past_stays():
    history = long_history("physics")
    assert part_of(history, lambda run: run.account == "physics") == history
