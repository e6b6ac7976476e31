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

    lab.run("sacctmgr -i remove coordinator account=science names=alice", host="admin")
    lab.run("sacctmgr -i add coordinator account=vision names=bob", host="admin")
    lab.gpueff("collect", user="root")
    assert (readable("alice"), readable("bob")) == ([False, False], [True, False])

    for access, expected in (("open", [True, True]), ("closed", [False, False])):
        lab.configure(service={"access": access})
        lab.gpueff("collect", user="root")
        assert readable("alice") == expected
