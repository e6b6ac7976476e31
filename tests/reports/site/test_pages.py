"""The pages of groups and of the site, on a host that has only the shared directory."""

import html
import math
import os
import pwd
import re
import shlex
import time

import pytest

from gpueff.admin import collect, forget, saved_pages
from gpueff.base.errors import GpueffError
from gpueff.collector.account_copies import publish_accounts
from gpueff.collector.verdicts import refresh_verdicts
from gpueff.model.extract import Place
from gpueff.model.scope import AccountTree
from gpueff.model.tombstone import new_tombstone
from gpueff.reports.site import groups
from gpueff.reports.site.periods import month, usual_periods
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
from gpueff.spool.accounts import AccountFolders
from gpueff.spool.shared import SharedDirectory
from gpueff.store.accounts import save_tree
from gpueff.store.tombstones import add_tombstones
from tests.reports.site.stored_site import DAY, gpu, run
from tests.rigs.lab.install import write_program

TREE = {"science": "root", "vision": "science", "fold": "science", "secret": "root"}


def recent(*gpus, days=2, **job):
    return run(*gpus, start=int(time.time()) - days * DAY, **job)


def publish(site):
    with site.open() as db:
        refresh_verdicts(db, site.settings)
        publish_accounts(db, site.settings, time.time(), math.inf, sweep=True)


@pytest.fixture
def site(site):
    for folder in ("inbox", "live"):
        (site.root / "shared" / folder).mkdir()
    with site.open() as db:
        save_tree(db, AccountTree({"lab": TREE}))
    site.store(
        recent(account="vision", user="alice", uid=2001, job_id_raw=7, name="<b>x\u202e"),
        recent(gpu(95), account="fold", user="bob", uid=2002, days=20),
        recent(account="secret", user="carol", uid=2003, days=45),
    )
    publish(site)
    return site


@pytest.fixture
def get(site):
    login = site.root / "login.toml"
    paths = f'database = "{site.root}/none/gpueff.db"\nshared_dir = "{site.root}/shared"\n'
    login.write_text(f"{site.config.read_text()}\n[paths]\n{paths}")
    client = create_app(ClusterSource(str(login))).test_client()

    def get(path, status=200):
        answer = client.get(path)
        assert answer.status_code == status, answer.text
        return answer.text

    return get


def default_only(*arguments):
    return {"30days": usual_periods(*arguments)["30days"]}


@pytest.fixture
def large(monkeypatch):
    """Every group with a run counts as large. Only the default period is saved."""
    monkeypatch.setattr(saved_pages, "usual_periods", default_only)
    monkeypatch.setattr(saved_pages, "QUICK_BYTES", 0)
    monkeypatch.setattr(groups, "BEARABLE_BYTES", 0)


def figures(page):
    """The words from the headline on, without the times that depend on the clock."""
    content = page[page.index('<p class="lead') :]
    text = html.unescape(re.sub(r"(?s)<nav.*?</nav>|<[^>]*>", " ", content))
    return re.sub(r"\d\d:\d\d", "", text.partition("Made by")[0]).split()


def links(page):
    return {html.unescape(each) for each in re.findall(r'<a href="([^"#]+)"', page)}


def saved(site):
    return sorted(site.root.glob("shared/accounts/*/own/*.page"))


@pytest.mark.parametrize(("account", "copies"), [("root", 0), ("science", 0), ("science", 10**6)])
def test_new_and_saved_pages_have_the_commands_figures(
    site, get, account, copies, request, monkeypatch
):
    monkeypatch.setattr(saved_pages, "BEARABLE_BYTES", copies)  # Larger ones use the database.
    file, path = site.root / "page.html", f"/group/{account}?by=user"
    assert site.gpueff("report", "-A", account, "--html", file) == 0
    expected = " ".join(figures(file.read_text()))
    assert " ".join(figures(get(path))) == expected
    request.getfixturevalue("large")
    assert "not ready yet" in get(path)
    saved_pages.renew_pages(site.settings, math.inf)
    assert "Added up" in get(path)
    hidden = expected.replace("No user is snoozed now.", "Only admins can see who is snoozed.")
    assert " ".join(figures(get(path))) == hidden


def test_links_lead_down_and_names_stay_text(get):
    assert {f"/group/{name}" for name in TREE} <= links(get("/groups"))
    assert "/group/vision?period=7days" in links(get("/site?period=7days"))
    page = get("/group/Vision")
    assert {"/job/7?cluster=lab", "/group/science?period=30days"} <= links(page)
    assert "&lt;b&gt;x" in page
    assert "\u202e" not in page


def test_bad_addresses_get_a_reason(get):
    for name in ("nobody", "..%2Fsite.json", "%00", "x" * 3000, "vision?cluster=other"):
        assert "no such group" in get(f"/group/{name}", 404)
    for query in ("period=5", "period=2026-13", "period=../x", "by=partition"):
        get(f"/site?{query}", 400)
    assert "No GPU run ended" in get("/site?period=2001-02")


def test_months_are_whole_and_short_copies_offer_less(site):
    december = month("2025-12")
    assert (december.label, december.end) == ("December 2025", month("2026-01").start)
    assert list(usual_periods(site.settings, december.end)) == [
        *("7days", "30days", "90days", "2025-12")
    ]
    site.settings.collector.account_days = 10
    assert list(usual_periods(site.settings, december.end)) == ["7days", "30days"]


def test_small_groups_are_not_saved_and_show_a_new_run_at_once(site, get):
    saved_pages.renew_pages(site.settings)
    assert saved(site) == []
    site.store(recent(account="vision", user="dave"))
    publish(site)
    assert "dave" in get("/group/vision")


def test_the_sites_page_is_saved_first_and_the_next_call_goes_on(site, large):
    saved_pages.renew_pages(site.settings, budget_s=0)
    (first,) = saved(site)
    assert str(first).endswith("lab+root/own/30days+account.page")
    saved_pages.renew_pages(site.settings, budget_s=0)
    assert len(saved(site)) == 2


def test_old_pages_are_renewed_or_removed(site, get, large):
    saved_pages.renew_pages(site.settings, math.inf)
    site.store(recent(account="vision", user="dave"))
    publish(site)
    (past := saved(site)[0].with_name("2001-01+user.page")).touch()
    for path in (*saved(site), site.root / "shared/accounts/pages-checked"):
        os.utime(path, (1, 1))
    saved_pages.renew_pages(site.settings, math.inf)
    assert "dave" in get("/group/vision")
    assert not past.exists()


def test_a_page_that_takes_too_long_says_so(site, get, large, monkeypatch):
    monkeypatch.setattr(saved_pages, "BEARABLE_BYTES", 0)
    monkeypatch.setattr(saved_pages, "_MOST_CPU_S_PER_PAGE", -1)
    monkeypatch.setattr(saved_pages, "_STEPS_PER_CHECK", 1)
    saved_pages.renew_pages(site.settings, math.inf)
    assert "too many runs" in get("/site")


def test_a_page_that_is_too_large_names_a_command_that_works(site, get, large):
    last = time.strftime("%Y-%m", time.localtime(time.time() - 2 * DAY))
    older = get("/group/science?period=2001-02")
    assert "-M lab -A science -S 2001-02-01T00:00 -E 2001-03-01T00:00 --by account" in older
    view = groups.View(Place("lab", "vision"), month(last), "user")
    command = groups.too_large(view).headline.partition(": gpueff ")[2]
    assert site.gpueff(*shlex.split(command)) == 0, site.err
    assert "1 run held" in site.out


def test_a_damaged_copy_stops_only_the_pages_that_need_it(site, get, monkeypatch):
    monkeypatch.setattr(saved_pages, "usual_periods", default_only)
    monkeypatch.setattr(saved_pages, "QUICK_BYTES", 0)
    (copy,) = site.root.glob("shared/accounts/lab+secret/own/*.json.gz")
    copy.write_bytes(b"damaged")
    with pytest.raises(GpueffError, match="is damaged"):
        saved_pages.renew_pages(site.settings, math.inf)
    assert "Added up" in get("/group/vision")
    assert "is damaged" in get("/group/secret", 503)


def test_a_bug_in_saving_pages_is_one_problem_of_the_pass(site, monkeypatch):
    monkeypatch.setattr(collect, "renew_pages", lambda _: 1 / 0)
    assert site.gpueff("collect") == 1
    assert site.out.startswith("Stored ")
    assert "cannot be saved: unexpected ZeroDivisionError" in site.err


def test_without_acls_nobody_is_told_to_become_a_coordinator(site, get, monkeypatch):
    folders = AccountFolders(SharedDirectory(site.settings))
    facts = folders.facts()
    facts.has_acls = False
    folders.publish_facts(facts)
    (site.root / "shared" / "archive").chmod(0o711)
    monkeypatch.setattr(groups.Groups, "tree", lambda *_: None)  # Root could read them anyway.
    for page in (get("/groups"), get("/group/vision", 404), get("/site", 404)):
        assert "cannot let coordinators in" in page
        assert "become one" not in page


def test_a_void_reaches_saved_pages(site, get, large):
    saved_pages.renew_pages(site.settings, math.inf)
    assert "were wasted" in get("/group/vision")
    assert site.gpueff("void", "7", "--reason", "a broken driver") == 0, site.err
    assert saved(site) == []
    publish(site)
    saved_pages.renew_pages(site.settings, math.inf)
    assert "None count as wasted" in get("/group/vision")


def test_forgetting_reaches_saved_pages(site, get, large):
    saved_pages.renew_pages(site.settings, math.inf)
    assert site.gpueff("forget", "alice", "--yes") == 0, site.err
    assert saved(site) == []
    saved_pages.renew_pages(site.settings, math.inf)
    assert "were wasted" in get("/group/vision")
    assert not any(b"alice" in path.read_bytes() for path in saved(site))


def test_no_page_is_saved_while_someone_is_being_forgotten(site, large, monkeypatch):
    """Its open query would keep the person's old rows in the database's file."""

    def erase_and_save(db, settings, erase=forget.erase_due):
        erase(db, settings)
        saved_pages.renew_pages(settings, math.inf)

    monkeypatch.setattr(forget, "erase_due", erase_and_save)
    assert site.gpueff("forget", "alice", "--yes") == 0, site.err
    assert saved(site) == []


def test_a_page_begun_before_someone_is_forgotten_is_dropped(site, large, monkeypatch):
    def page_then_forget(db, *rest, make=saved_pages._page):
        page = make(db, *rest)
        add_tombstones(db, [new_tombstone("alice", {2001}, {2001}, time.time())])
        return page

    monkeypatch.setattr(saved_pages, "_page", page_then_forget)
    saved_pages.renew_pages(site.settings)
    assert saved(site) == []


def test_a_closed_site_tells_each_reader_where_they_are_let_in(site):
    (site.root / "shared" / "archive").chmod(0o711)
    answers = "science|daemon\nvision|daemon,bin\nsys|Operator\ngames|None"
    write_program(site.root / "sacctmgr", f"#!/bin/sh\necho '{answers}'\n")
    publish(site)
    folders = AccountFolders(SharedDirectory(site.settings))

    def places_of(user):
        return folders.places_of(pwd.getpwnam(user).pw_uid)

    for user, account in {"daemon": "science", "bin": "vision", "sys": "root"}.items():
        assert places_of(user) == [Place("lab", account)]
    assert places_of("games") == []
    write_program(site.root / "sacctmgr", "#!/bin/sh\n")
    publish(site)
    assert places_of("daemon") == []
