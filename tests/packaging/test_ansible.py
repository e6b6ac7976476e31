"""The Ansible role, run by ansible-core on a lab's hosts. The tests are steps of one rollout."""

import json
import os
import re

import pytest

from tests.rigs.file_tree import snapshot
from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.install import CHECKOUT, write_program

pytestmark = pytest.mark.skipif(
    not os.environ.get("GPUEFF_ANSIBLE"), reason="it takes minutes; set GPUEFF_ANSIBLE=1"
)

ANSIBLE = CHECKOUT / "packaging/ansible"
IMAGE = "/run/image"
KINDS = {"admin": "collector", "n1": "compute", "login": "login", "image": "diskless"}
# An image with the machine's programs, and its own /etc and /var. It lacks the shared directory.
MAKE_IMAGE = """
    mkdir -p {image}/usr {image}/dev {image}/var/lib {image}{root}; cp -a /etc {image}
    mount --bind -o ro /usr {image}/usr; mount --bind /dev {image}/dev
    for top in /bin /sbin /lib*; do ln -s usr$top {image}$top; done
    cp {root}/pyvenv.cfg {image}{root}
    for part in {root}/bin {root}/lib {root}/libraries; do
        mkdir {image}$part; mount --bind -o ro $part {image}$part
    done
"""


@pytest.fixture(scope="module")
def lab(open_lab):
    site = Site(
        [a100_node("n1")],
        {"gpu": "Nodes=n1"},
        several_hosts=True,
        service_account=False,
        setup=False,
    )
    with open_lab(site) as lab:
        del lab.env["GPUEFF_CONFIG"]
        lab.run("mkdir -p /etc/gpueff /etc/cron.d")
        lab.run(["sh", "-ec", MAKE_IMAGE.format(image=IMAGE, root=lab.root)])
        write_program(lab.root / "bin/site-task", "#!/bin/sh\necho the site says goodbye >&2\n")
        with lab.conf_path().open("a") as conf:
            conf.write(f"taskepilog={lab.root}/bin/site-task  # Ours.\n")
        write_inventory(lab)
        yield lab


def write_inventory(lab):
    """Gives each host its own /etc/gpueff, and a Python that enters it in place of ssh."""
    hosts = {name: {"gpueff_host": kind} for name, kind in KINDS.items()}
    for host in ("admin", "n1", "login"):
        (own := lab.root / "hosts" / f"{host}-etc").mkdir()
        lab.run(["mount", "--bind", own, "/etc/gpueff"], host=host)
        holder = next(p.pid for p in lab.processes(host) if p.command == "sleep infinity")
        python = hosts[host]["ansible_python_interpreter"] = str(lab.root / f"python-{host}")
        write_program(
            lab.root / python, f'#!/bin/sh\nexec nsenter -t {holder} -m -u /usr/bin/python3 "$@"\n'
        )
    hosts["image"] = hosts["login"] | {"gpueff_host": "diskless", "gpueff_image": IMAGE}
    variables = {
        "ansible_connection": "local",
        "gpueff_command": f"{lab.root}/bin/gpueff",
        "gpueff_settings": f'[paths]\nshared_dir = "{lab.shared}"\n',
        "gpueff_edit_slurm_conf": True,
    }
    inventory = {"all": {"hosts": hosts, "vars": variables}}
    (lab.root / "inventory.json").write_text(json.dumps(inventory))


def play(lab, *options, check=True):
    """The output, and the hosts on which something changed."""
    command = ["ansible-playbook", "-i", lab.root / "inventory.json", ANSIBLE / "site.yml"]
    env = {"ANSIBLE_PIPELINING": "1", "ANSIBLE_HOME": lab.root / "tmp/ansible"}
    env["ANSIBLE_REMOTE_TMP"] = lab.root / "tmp/remote"
    done = lab.run([*command, *options], host="admin", env=env, check=check, timeout_s=600)
    return done.stdout, set(re.findall(r"(?m)^(\w+) +: ok=\d+ +changed=[1-9]", done.stdout))


def files(lab):
    image = lab.path(IMAGE, "login")
    tops = [lab.root / "hosts", lab.root / "slurm", image / "etc", image / "var", lab.shared]
    return [snapshot(top) for top in (*tops, lab.path("/etc/cron.d", "admin")) if top.exists()]


def test_a_check_of_bare_hosts_changes_nothing(lab):
    before = files(lab)
    assert play(lab, "--check")[1] == set(KINDS)
    assert files(lab) == before


def test_slurm_conf_waits_for_a_node_that_was_left_out(lab):
    before = lab.conf_path().read_text()
    output, _ = play(lab, "--limit", "admin", check=False)
    assert "were not set up in this run: n1." in output
    assert lab.conf_path().read_text() == before


def test_a_hook_in_an_included_file_is_left_to_the_admin(lab):
    plain = lab.conf_path().read_text()
    lab.conf_path("hooks.conf").write_text("PrologFlags=Serial\n")
    lab.conf_path().write_text(included := f"{plain}Include hooks.conf\n")
    output, _ = play(lab, "--limit", "admin", "-e", '{"gpueff_ready_nodes": ["n1"]}', check=False)
    assert "Put in these lines yourself: Prolog=/etc/gpueff/hooks/prolog," in output
    assert lab.conf_path().read_text() == included
    lab.conf_path("hooks.conf").write_text("MinJobAge=300\n")


def test_a_second_run_changes_nothing(lab):
    assert play(lab)[1] == set(KINDS)
    before = files(lab)
    assert play(lab)[1] == set()
    assert files(lab) == before
    assert lab.path("/etc/cron.d/gpueff", "admin").read_text().endswith("gpueff collect --quiet\n")
    for host, root in (("n1", ""), ("login", IMAGE)):
        stub = lab.path(f"{root}/etc/gpueff/hooks/task-epilog", host).read_text()
        assert f"gpueff_chained={lab.root}/bin/site-task\n" in stub
        assert not lab.path(f"{root}/var/lib/gpueff/gpueff.db", host).exists()
    assert "\ngpueff:x:60900:60900:" in lab.path(f"{IMAGE}/etc/passwd", "login").read_text()


def test_a_job_is_recorded_afterwards(lab):
    lab.wait(job := lab.sbatch("gpu-load --util 50 --seconds 3", "--gres=gpu:1"))
    assert re.search("the site says goodbye.*GPU Efficiency", lab.output(job), re.S)
    lab.settle()
    lab.gpueff("collect", user="root")
    assert lab.comment(job).startswith("gpueff1 ")
    assert lab.drained_nodes() == {}
    for host, options in (("admin", []), ("n1", ["--no-database"])):
        lab.gpueff("setup", "--check", *options, user="root", host=host)


def test_a_file_edited_by_hand_is_found_and_put_back_with_the_sites_hook(lab):
    config = lab.path("/etc/gpueff/gpueff.toml", "admin")
    right = config.read_text()
    config.write_text(f"{right}[summary]\nenabled = false\n")
    assert play(lab, "--limit", "admin", "--check")[1] == {"admin"}
    assert play(lab, "--limit", "admin")[1] == {"admin"}
    assert config.read_text() == right
    assert play(lab, "--limit", "admin,n1", "--check")[1] == set()
