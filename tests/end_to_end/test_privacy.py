"""What bob can learn of alice from every file and command, on an open and on a closed site."""

import contextlib
import json
import re
from urllib.parse import urlsplit

import pytest

from gpueff.cli.main import COMMANDS
from tests.rigs.lab import MAIL_SETTINGS, Site
from tests.rigs.lab.helpers import collected, load
from tests.rigs.lab.site import a100_node

SETTINGS = {
    "mail": MAIL_SETTINGS,
    "advice": {"min_elapsed_s": 2},
    "notify": {"min_wasted_gpu_hours": 0},
    "recorder": {"interval_s": 1, "live_interval_s": 2},
    "idle": {"warn_after_s": 3},
}
HER_MAIL = ("hidden.address", "Hello alice", "has not used its", "GPU-seconds idle", "idle-warning")
HER_JOBS = ("alice", "thesis", "notebook", "her reason", "4321", "util=")
# Prints all that the caller gets from each of these paths, by name, even where it cannot list them.
READ_ALL = """
import contextlib, os, sys
for path in sys.stdin.read().splitlines():
    with contextlib.suppress(OSError):
        got = os.listdir(path) if os.path.isdir(path) else open(path, "rb").read()
        print(repr(got))
"""
# Prints the status and the text of each of these addresses.
FETCH_ALL = """
import json, sys, urllib.error, urllib.request
for url in sys.stdin.read().splitlines():
    try:
        answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url)
    except urllib.error.HTTPError as refusal:
        answer = refusal
    print(json.dumps([answer.status, answer.read().decode()]))
"""
# Asks a server for a path, with a cookie, and prints the status and the cookie that it gets.
FETCH_WITH_COOKIE = """
import http.client, sys
server, path, cookie = sys.argv[1:]
connection = http.client.HTTPConnection(server)
connection.request("GET", path, headers={"Cookie": cookie})
answer = connection.getresponse()
print(answer.status, answer.getheader("Set-Cookie", "none").partition(";")[0])
"""


@pytest.fixture(scope="module", params=["open", "closed"])
def site(request, open_lab):
    """Alice was recorded, voided, mailed and warned, and has paused. Bob has none of that."""
    private = ["PrivateData=jobs"] if request.param == "closed" else []
    layout = {"nodes": [a100_node("n1")], "partitions": {"gpu": "Nodes=n1"}}
    with open_lab(
        Site(**layout, slurm_conf=private, slurmdbd_conf=private, settings=SETTINGS)
    ) as lab:
        lab.is_closed = bool(private)
        addresses = lab.root / "addresses.csv"
        addresses.touch(0o600)
        addresses.write_text("alice,hidden.address@example.org\n")
        lab.configure(mail={"address_file": addresses})
        gpu = "--gres=gpu:1"
        lab.running = lab.sbatch(load(0, 4321, seconds=0), gpu, "-J", "notebook")
        idle = load(0, 4321, seconds=10)  # Long enough to be judged, also if its recorder is late.
        lab.mailed, lab.voided = (lab.sbatch(idle, gpu, "-J", "thesis") for _ in range(2))
        for job in (lab.mailed, lab.voided):
            lab.wait(job)
            collected(lab, job)
        lab.gpueff("void", lab.voided, "--reason", "her reason", user="root")
        lab.wait_for(lambda: "has not used" in lab.gpueff("notify", user="root").stdout)

        lab.configure(notify={"exempt_users": ["alice"]})
        lab.gpueff("notify", "--send", user="root")
        lab.before_mail = traces_of_mail(lab)
        lab.configure(notify={"exempt_users": None})
        # As the timer would: on a loaded machine, a gap in the readings can put off the warning.
        lab.wait_for(lambda: lab.gpueff("notify", "--send", user="root") and len(lab.mails()) > 1)
        lab.gpueff("snooze")
        assert [mail["X-RcptTo"] for mail in lab.mails()] == ["hidden.address@example.org"] * 2
        yield lab


def traces_of_mail(lab):
    """Sizes, times and link counts under each name that bob can guess."""
    uid = lab.run("id -u alice").stdout.strip()
    names = f"mail/{uid} mail/{uid}/sent mail/{uid}.json snooze/{uid} private/mail"
    probe = f"cd {lab.prefix}/shared; stat -c '%n %s %h %y %z' {names}; ls mail snooze private"
    return lab.run(probe, "bob", check=False).stdout


def leaks(lab, text):
    return [word for word in HER_MAIL + (HER_JOBS if lab.is_closed else ()) if word in text]


def test_no_file_gives_her_away(site):
    paths = site.run(["find", site.prefix, "-type", "f,d"]).stdout
    reader = [site.python, "-c", READ_ALL]
    everything = site.run(reader, input=paths).stdout
    assert all(word in everything for word in (*HER_MAIL, *HER_JOBS[:-1]))

    seen = site.run(reader, "bob", input=paths).stdout
    assert {line[:200] for line in seen.splitlines() if leaks(site, line)} == set()
    assert traces_of_mail(site) == site.before_mail
    if site.is_closed:
        listed = [line for line in seen.splitlines() if line.startswith("[")]
        jobs = (site.running, site.mailed, site.voided)
        assert [
            line for line in listed if any(f"'{job}{end}" in line for job in jobs for end in "'.-")
        ] == []


def test_her_workloads_are_hers_to_read_and_on_a_closed_site_hers_alone(site):
    own = f"{site.prefix}/shared/workloads/$(id -u alice)/own"
    path = site.run(f"ls {own}/*.json").stdout.split()[0]
    assert '"user":"alice"' in site.run(["cat", path], "alice").stdout
    assert (site.run(["stat", path], "bob", check=False).returncode != 0) == site.is_closed


def test_no_command_gives_her_away(site):
    jobs = f"{site.mailed} {site.voided} {site.running}"
    tries = [
        *(f"{jobs} {form}" for form in ("--explain", "--json", "--csv")),
        "-u alice --json",
        "-a",
        f"watch {site.running} --once",
        "gpus",
        "snooze --status",
        "setup",
        "doctor",
        "collect",
        *(f"notify {mode}" for mode in ("", "--send", "--replay")),
        "report",
        "report --json",
        "void --list",
        "workloads -a",
        f"compare {site.mailed} {site.voided}",
        f"fix job.sh --job {site.mailed}",
        "import -S now-1hours",
        "backup copy.db",
        "forget alice --yes",
    ]
    # `web` has its own test. The rest read nothing that the site has stored.
    untried = COMMANDS.keys() - {words.split()[0] for words in tries}
    assert untried == {"web", "run", "record", "log", "demo"}
    found = {}
    for words in tries:
        done = site.gpueff(*words.split(), user="bob", host="admin", check=False)
        assert done.returncode != 2, done.stderr
        # A command may repeat the name that it was given.
        found[words] = set(leaks(site, done.stdout + done.stderr)) - set(words.split())
    assert {words: leaked for words, leaked in found.items() if leaked} == {}
    if site.is_closed:
        assert "util=" not in site.run("sacctmgr -nP list transactions", "bob").stdout


@contextlib.contextmanager
def served(lab, user):
    """Yields the address and the secret of this user's `gpueff web`, and ends it by Ctrl-C."""
    command = "echo $$; exec env --default-signal=INT gpueff web"
    with lab.popen(command, user) as web:
        pid = web.stdout.readline().strip()
        try:
            link = next(line for line in web.stdout if "token=" in line)
            yield re.search(r"(http://\S+)/\?token=(\S+)", link).groups()
        finally:
            lab.kill(pid, sig="INT")
            _, complaints = web.communicate()
    assert (web.returncode, complaints) == (0, "")


def fetch(lab, user, address, secret, paths):
    """The status and the text of each page, by its path."""
    urls = [f"{address}{path}{'&' if '?' in path else '?'}token={secret}" for path in paths]
    lines = lab.run([lab.python, "-c", FETCH_ALL], user, input="\n".join(urls)).stdout.splitlines()
    return dict(zip(paths, map(json.loads, lines), strict=True))


def test_no_page_gives_her_away(site):
    (run,) = site.runs(site.mailed)
    key, absent_key = run["workload"], "0" * len(run["workload"])
    uid = site.run("id -u alice").stdout.strip()
    hers = ["/", f"/job/{site.mailed}", f"/job/{site.running}", f"/workload/{key}"]
    changed = [
        *("/?user=alice", f"/job/{site.mailed}.batch", f"/job/{site.voided}"),
        f"/job/{site.mailed}?cluster={run['cluster']}",
        *(f"/workload/{each}?uid={uid}" for each in (key, absent_key)),
        *("/groups", "/site", "/group/root", f"/group/{run['account']}"),
        *("/job/987654", f"/workload/{absent_key}"),
    ]
    with served(site, "alice") as her_link, served(site, "bob") as his_link:
        for status, text in fetch(site, "alice", *her_link, hers).values():
            assert status == 200
            assert "thesis" in text or "notebook" in text
        with_his_secret = fetch(site, "bob", her_link[0], his_link[1], hers)
        assert {status for status, _ in with_his_secret.values()} == {403}
        assert her_link[1] not in site.run("ps axeww", "bob").stdout
        pages = fetch(site, "bob", *his_link, hers + changed)

    assert {status for status, _ in pages.values()} <= {200, 403, 404}
    # A page may repeat what its address says.
    found = {
        path: [word for word in leaks(site, text) if word not in path]
        for path, (_, text) in pages.items()
    }
    assert {path: leaked for path, leaked in found.items() if leaked} == {}
    assert pages[f"/job/{site.mailed}"][0] == (404 if site.is_closed else 200)
    if site.is_closed:
        for path, real, absent in (
            ("/job/{}", site.mailed, "987654"),
            ("/workload/{}", key, absent_key),
            (f"/workload/{{}}?uid={uid}", key, absent_key),
        ):
            status, text = pages[path.format(absent)]
            assert pages[path.format(real)] == [status, text.replace(absent, real)]


def test_her_cookie_is_of_no_use_to_him(site):
    """Her browser sends it to any server of his on 127.0.0.1."""
    with served(site, "alice") as (address, secret):

        def ask(user, path, cookie=""):
            command = [site.python, "-c", FETCH_WITH_COOKIE, urlsplit(address).netloc, path, cookie]
            return site.run(command, user).stdout.split()

        _, cookie = ask("alice", f"/?token={secret}")
        assert ask("alice", "/", cookie) == ["200", "none"]
        assert ask("bob", "/", cookie) == ["403", "none"]
        assert ask("bob", f"/?token={cookie.partition('=')[2]}") == ["403", "none"]


def test_she_sees_her_own_mail_and_pause(site):
    assert "Hello alice" in site.gpueff(site.mailed, "--explain").stdout
    assert "has not used its" in site.gpueff(site.running, "--explain").stdout
    assert "is paused" in site.gpueff("snooze", "--status").stdout
    if not site.is_closed:
        shown = site.gpueff(site.mailed, "--explain", user="bob").stdout
        assert shown.endswith("Mail: only the job's owner can see it.\n")
        views = ["sqlite3", site.prefix / "gpueff.db", "SELECT DISTINCT user FROM runs"]
        assert site.run(views, "bob").stdout == "alice\n"
