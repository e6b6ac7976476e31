"""A report on a part of the site, and the tree of accounts that it rests on."""

import os

import pytest
from prometheus_client.parser import text_string_to_metric_families

from gpueff.collector.accounts import follow_accounts
from gpueff.model.scope import AccountTree
from gpueff.reports.site import outcomes
from gpueff.reports.site.metrics import write_metrics_if_due
from gpueff.spool.names import INBOX
from gpueff.store.accounts import load_tree, save_tree
from tests.reports.site.histories import keep, light
from tests.reports.site.stored_site import DAY, gpu, run, unrecorded
from tests.rigs.builders import START

PARENTS = {"science": "root", "physics": "science", "optics": "physics", "arts": "root"}


@pytest.fixture
def groups(site):
    with site.open() as db:
        save_tree(db, AccountTree({"lab": PARENTS}))
    site.store(
        run(gpu(0, 1), account="physics", user="alice", uid=1, partition="gpu"),
        run(gpu(0, 2), account="optics", user="bob", uid=2, partition="Long"),
        run(gpu(0, 4), account="science", user="bob", uid=2, partition="gpu"),
        run(gpu(0, 8), account="arts", user="o'neil", uid=3, partition="gpu"),
        unrecorded(account="arts", user="dora", uid=4, partition="gpu"),
    )
    return site


@pytest.mark.parametrize(
    ("options", "hours"),
    [
        ("-A science", 7),
        ("-A PHYSICS", 3),
        ("-A physics,optics,", 3),
        ("-A optics -A arts", 20),
        ("-A root", 25),
        ("-u bob,o'neil", 14),
        ("-u 2", 6),
        ("-r long", 2),
        ("-A science -u bob -r gpu", 4),
        ("-A physics -u dora", 0),
    ],
)
def test_the_flags_narrow_every_sum(groups, options, hours):
    report = groups.report(*options.split())
    assert (report["total"]["allocated_gpu_hours"], groups.err) == (hours, "")
    for table in ("groups", "weeks", "findings", "gpu_types", "trends"):
        assert sum(row["allocated_gpu_hours"] for row in report[table]) == hours


def test_nothing_of_other_groups_is_left(groups, monkeypatch):
    keep(groups, *(light(day, account="arts", user="dora", uid=4) for day in range(3)))
    keep(groups, *(light(day, account="optics", user="bob", uid=2) for day in range(3)))
    monkeypatch.setattr(outcomes, "snooze_ends", lambda *_: {2: 2e9, 3: 2e9})
    assert groups.report()["nodes"]
    for options in (("-A", "physics"), ("-u", "bob")):
        report = groups.report(*options)
        assert not any(name in groups.out for name in ("dora", "neil"))
        assert (report["nodes"], report["outcomes"]["given"]) == ([], 1)
        assert [each["user"] for each in report["outcomes"]["snoozed"]] == ["bob"]


@pytest.mark.parametrize(
    ("depth", "hours"),
    [(1, {"science": 7, "arts": 18}), (2, {"science": 4, "physics": 3, "arts": 18})],
)
def test_accounts_roll_up(groups, depth, hours):
    report = groups.report("--by", "account", "--depth", depth)
    assert {row["name"]: row["allocated_gpu_hours"] for row in report["groups"]} == hours


def test_a_misspelt_account_is_named(groups):
    assert "No GPU run ended in this period for account fysics." in groups.text("-A", "fysics")
    assert "no account is known by the name fysics" in groups.err


def test_without_a_tree_the_report_says_so(site):
    site.store(run(account="physics"))
    assert site.report("-A", "physics")["total"]["runs"] == 1
    assert "each counts by itself" in site.err


@pytest.mark.parametrize(
    "options", [("-A", " ,"), ("-u", "a\udcff"), ("--depth", 0), ("--depth", 1, "--by", "user")]
)
def test_wrong_usage(site, options):
    assert (site.gpueff("report", *options), site.err.count("\n")) == (2, 1)


def test_the_tree_outlasts_a_deleted_account_and_a_lost_database(site):
    (site.root / "shared" / INBOX).mkdir()

    def follow(answer, is_survey_due=True):
        (site.root / "sacctmgr").write_text(f"#!/bin/sh\nprintf '{answer}'\n")
        with site.open() as db:
            follow_accounts(site.settings, db, is_survey_due, 1)
            return load_tree(db).parents["lab"]

    assert follow(r"lab|a||root\nlab|b||a\nlab|b|bob|\n") == {"a": "root", "b": "a"}
    assert follow(r"lab|c||a\n", is_survey_due=False) == {"a": "root", "b": "a"}
    site.store(run(account="c"))
    assert follow(r"lab|c||a\n", is_survey_due=False) == {"a": "root", "b": "a", "c": "a"}
    os.remove(site.settings.paths.database)
    assert follow(r"lab|c||root\n") == {"a": "root", "b": "a", "c": "root"}


def test_metrics_can_name_the_account(groups):
    groups.report()
    groups.configure('[metrics]\nfile = "m.prom"\nby_account = true\nwindow_s = 172800')
    with groups.open() as db:
        write_metrics_if_due(db, groups.settings, START + DAY)
    families = text_string_to_metric_families((groups.root / "m.prom").read_text())
    (family,) = (each for each in families if each.name.endswith("recent_allocated_gpu_seconds"))
    assert {(s.labels["partition"], s.labels["account"]): s.value for s in family.samples} == {
        ("gpu", "physics"): 3600,
        ("Long", "optics"): 2 * 3600,
        ("gpu", "science"): 4 * 3600,
        ("gpu", "arts"): 18 * 3600,
    }
