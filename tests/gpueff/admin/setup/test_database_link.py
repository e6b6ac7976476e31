import os

import pytest

from gpueff.settings.load import settings_from
from gpueff.spool import creation

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root makes the link")


@pytest.mark.parametrize(
    ("database", "file"), [("", "db/gpueff.db"), ("../own/runs.db", "../own/runs.db")]
)
def test_the_usual_path_leads_to_a_database_that_is_made_later(
    tmp_path, monkeypatch, database, file
):
    """As on a host that takes over the collector's role."""
    home = tmp_path / "state"
    home.mkdir()
    monkeypatch.setattr(creation, "SYSTEM_STATE_DIR", str(home))
    sections = {"paths": {"database": database}, "service": {"account": "nobody"}}
    settings = settings_from(sections, str(home))
    creation.make_database_folder(settings)
    creation.link_database(settings)
    (home / file).write_text("runs")
    assert (home / "gpueff.db").read_text() == "runs"
