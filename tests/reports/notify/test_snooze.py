import os
import time

import pytest

from gpueff.spool.snoozes import remove_stray_folders, snoozed_uids, tidy_snoozes
from tests.reports.notify.mail_site import DAY

ME = os.geteuid()


def leave(path, days=5):
    path.touch()
    os.utime(path, (0, time.time() + days * DAY))
    return path


def own_name(site):
    return f"{ME}.{(site.root / '.gpueff-snooze').read_text()}"


def test_a_pause_under_the_plain_name_holds_until_it_is_changed(site):
    leave(site.snoozes / str(ME))
    assert site.gpueff("snooze", "--status") == 0
    assert "is paused" in site.out
    site.gpueff("snooze", "--off")
    assert snoozed_uids(site.settings, time.time()) == set()
    assert os.listdir(site.snoozes) == [own_name(site)]


def test_a_pause_holds_back_my_mail_alone_until_it_is_ended(site):
    site.add(uid=ME), site.add(user="bob", uid=ME + 1)
    assert site.gpueff("snooze", "10") == 0
    paused = site.out
    assert time.strftime("%Y-%m-%d", time.localtime(time.time() + 10 * DAY)) in paused
    assert site.send_to() == ["bob@example.org"]
    assert (site.gpueff("snooze", "--status"), site.out) == (0, paused)
    assert site.gpueff("snooze", "--off") == 0
    assert "not paused" in site.out
    assert site.send_to() == ["alice@example.org"]
    assert os.listdir(site.snoozes) == [own_name(site)]


def test_a_pause_ends_by_itself_and_no_later_than_the_site_allows(site):
    def paused_after(days):
        return snoozed_uids(site.settings, time.time() + days * DAY) == {ME}

    site.gpueff("snooze")
    assert (paused_after(29), paused_after(31)) == (True, False)
    leave(site.snoozes / own_name(site), days=3000)
    assert (paused_after(89), paused_after(91)) == (True, False)


def test_nobody_can_pause_for_another(site):
    victim = ME + 1
    leave(site.snoozes / str(victim))
    leave(site.snoozes / f"{victim}.x")
    os.link(site.snoozes / str(victim), site.snoozes / f"{victim}.y")
    (site.snoozes / str(ME)).symlink_to(leave(site.root / "mine"))
    assert snoozed_uids(site.settings, time.time()) == set()


def test_a_name_that_is_taken_does_not_stop_a_pause_or_its_end(site, monkeypatch):
    monkeypatch.setenv("HOME", "/nonexistent")
    (site.snoozes / str(ME) / "stuck").mkdir(parents=True)
    assert site.gpueff("snooze") == 0
    assert snoozed_uids(site.settings, time.time()) == {ME}
    assert site.gpueff("snooze", "--status") == 1
    tidy_snoozes(site.settings, time.time() + 3600)
    assert snoozed_uids(site.settings, time.time()) == {ME}
    time.sleep(0.02)  # File times move in ticks.
    site.gpueff("snooze", "--off")
    assert snoozed_uids(site.settings, time.time()) == set()


def test_a_pass_leaves_one_file_per_user_and_follows_no_link(site):
    for number in range(50):
        leave(site.snoozes / f"{ME}.{number}")
    time.sleep(0.02)  # File times move in ticks.
    site.gpueff("snooze")
    os.mkfifo(site.snoozes / "pipe")
    (site.snoozes / "link").symlink_to(site.config)
    (site.snoozes / "folder").mkdir()
    tidy_snoozes(site.settings, time.time() + 3600)
    assert os.listdir(site.snoozes) == [own_name(site)]
    assert site.config.exists()


@pytest.mark.parametrize("days", ["0", "91", "nan", "bob"])
def test_wrong_days_are_refused(site, days):
    assert site.gpueff("snooze", days) == 2
    assert "at most 90" in site.err
    assert os.listdir(site.snoozes) == []


def test_a_missing_directory_is_one_line(site):
    site.snoozes.rmdir()
    assert site.gpueff("snooze") == 1
    assert site.err.startswith("gpueff: cannot write to")


@pytest.mark.skipif(ME != 0, reason="only root acts as other users")
@pytest.mark.parametrize("place", ["the folder", "a link", "another folder"])
@pytest.mark.parametrize("owner", [0, 2001])
def test_root_removes_only_users_folders_and_only_from_the_real_one(site, place, owner):
    file = site.snoozes / "stray" / "file"
    file.parent.mkdir()
    file.touch()
    os.chown(file.parent, owner, -1)
    site.snoozes.chmod(0o755 if place == "another folder" else 0o1733)
    if place == "a link":
        site.snoozes.symlink_to(site.snoozes.rename(site.root / "elsewhere"))
    remove_stray_folders(site.settings)
    assert file.exists() == (place != "the folder" or owner == 0)
