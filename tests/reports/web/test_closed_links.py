"""A job's page links only to pages that open for its reader."""

import pytest

from gpueff.model.history import empty_history
from gpueff.query.sources import Sources
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from tests.reports.job.conftest import LoginHost
from tests.reports.job.samples import group_of
from tests.rigs.builders import make_run


@pytest.mark.parametrize(
    ("is_closed", "is_own", "is_linked"),
    [(False, False, True), (True, True, True), (True, False, False)],
)
def test_a_closed_site_links_a_workload_only_for_its_owner(
    tmp_path, monkeypatch, is_closed, is_own, is_linked
):
    group = group_of(make_run())
    (member,) = group.members
    member.history = empty_history(member.run.job, member.workload)
    monkeypatch.setattr(Sources, "hides_others", is_closed)
    monkeypatch.setattr(ClusterSource, "job", lambda *_: group)
    monkeypatch.setattr(ClusterSource, "user", member.run.job.user if is_own else "leader")
    page = create_app(ClusterSource(str(LoginHost(tmp_path).config))).test_client().get("/job/41")
    assert page.status_code == 200
    assert ('"/workload/' in page.text) == is_linked
