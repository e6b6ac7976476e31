"""A coordinator's report on a closed site's login host, on a real Slurm."""

import json

from tests.rigs.lab import Site
from tests.rigs.lab.helpers import collected

SITE = Site(
    several_hosts=True,
    slurmdbd_conf=["PrivateData=jobs,accounts,users"],
    sacctmgr=[
        "add account science,secret",
        "add account vision parent=science",
        "add user bob account=vision,secret",
        "add coordinator account=science names=alice",
    ],
    settings={"advice": {"min_elapsed_s": 1}, "collector": {"site_interval_s": 0}},
)

# Prints each page's status and text, as the user who runs it gets them.
BROWSE = """
import json, sys
from gpueff.reports.web.app import create_app
from gpueff.reports.web.source import ClusterSource
client = create_app(ClusterSource()).test_client()
answers = {path: client.get(path) for path in sys.argv[1:]}
print(json.dumps({path: [each.status_code, each.text] for path, each in answers.items()}))
"""


def pages(lab, user, *paths):
    return json.loads(lab.run([lab.python, "-c", BROWSE, *paths], user, "login").stdout).values()


def test_only_a_coordinator_reads_the_report_and_its_files(make_lab):
    lab = make_lab(SITE)
    jobs = [
        lab.sbatch("sleep 3", "--gres=gpu:1", "-A", account, "-J", name, user="bob")
        for account, name in (("vision", "segment"), ("secret", "patent"))
    ]
    for job in jobs:
        lab.wait(job)
        collected(lab, job)
    lab.gpueff("collect", user="root")
    end = lab.run("date +%s").stdout.strip()

    def report(account, user):
        return lab.gpueff("report", "-A", account, "-E", end, "--json", user=user, check=False)

    def readable(user):
        shared = f"{lab.shared}/accounts"
        names = [f"{shared}/lab+{name}/own/tree.json" for name in ("vision", "secret")]
        assert lab.run(["ls", shared], user, "login", check=False).returncode
        return [not lab.run(["cat", name], user, "login", check=False).returncode for name in names]

    seen = report("science", "alice")
    leaders, admins = json.loads(seen.stdout), json.loads(report("science", "root").stdout)
    assert leaders["total"]["runs"] == 1
    assert leaders["outcomes"].pop("snoozed") is None
    del admins["outcomes"]["snoozed"]
    assert leaders == admins
    assert "patent" not in seen.stdout
    assert "secret" not in seen.stdout
    for account, user in (("secret", "alice"), ("nothing", "alice"), ("vision", "bob")):
        assert f"only a coordinator of {account}" in report(account, user).stderr
    assert (readable("alice"), readable("bob")) == ([True, False], [False, False])

    paths = ("/groups", "/group/vision", "/site", "/group/secret", "/group/nothing")
    (_, listed), (_, vision), *refused = pages(lab, "alice", *paths)
    assert '"/group/vision"' in listed
    assert "segment" in vision
    for word in ("secret", "patent", '"/site', '"/job/', '"/workload/'):
        assert word not in listed + vision
    assert [status for status, _ in refused] == [404, 404, 404]
    assert refused[1] == refused[2]

    lab.run("sacctmgr -i modify user alice set adminlevel=operator", host="admin")
    lab.gpueff("collect", user="root")
    ((_, whole),) = pages(lab, "alice", "/site")
    assert "2 runs held" in whole
    lab.run("sacctmgr -i modify user alice set adminlevel=none", host="admin")

    lab.run("sacctmgr -i remove coordinator account=science names=alice", host="admin")
    lab.run("sacctmgr -i add coordinator account=vision names=bob", host="admin")
    lab.gpueff("collect", user="root")
    assert (readable("alice"), readable("bob")) == ([False, False], [True, False])
    assert f'"/job/{jobs[0]}?' in next(iter(pages(lab, "bob", "/group/vision")))[1]

    for access, expected in (("open", [True, True]), ("closed", [False, False])):
        lab.configure(service={"access": access})
        lab.gpueff("collect", user="root")
        assert readable("alice") == expected
