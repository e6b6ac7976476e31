import os
import pwd

import pytest

from gpueff.settings.load import settings_from
from gpueff.spool.database_files import reclaim

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root gives files away")
ACCOUNT = pwd.getpwnam("nobody")


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "db").mkdir()
    os.chown(tmp_path / "db", ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    return settings_from({}, str(tmp_path))


def test_a_backup_that_was_moved_over_the_link_goes_to_the_accounts_folder(settings, tmp_path):
    (tmp_path / "db" / "gpueff.db").write_text("old")
    link = tmp_path / "gpueff.db"
    link.write_text("backup")
    reclaim(settings, ACCOUNT)
    assert (link.is_symlink(), link.read_text()) == (True, "backup")
    assert (link.stat().st_uid, link.stat().st_mode & 0o777) == (ACCOUNT.pw_uid, 0o640)


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("name", ["gpueff.db", "gpueff.db-wal"])
def test_a_link_to_another_file_gives_nothing_away(settings, tmp_path, link, name):
    other = tmp_path / "other"
    other.touch()
    link(other, tmp_path / "db" / name)
    reclaim(settings, ACCOUNT)
    assert other.stat().st_uid == 0


@pytest.mark.parametrize("is_in_use", [False, True])
def test_a_removed_link_comes_back_unless_it_retired_an_old_database(settings, tmp_path, is_in_use):
    (tmp_path / "db" / "gpueff.db").touch()
    if is_in_use:
        (tmp_path / "db" / "gpueff.db.seal").touch()
    reclaim(settings, ACCOUNT)
    assert (tmp_path / "gpueff.db").exists() == is_in_use
