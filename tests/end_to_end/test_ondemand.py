"""The Open OnDemand app under a real Passenger, on a login host of a closed site."""

import html
import importlib.util
import re

import pytest

from tests.reports.notify.relay import text_of
from tests.rigs.lab import Site, a100_node
from tests.rigs.lab.helpers import collected, load
from tests.rigs.lab.passenger import MODULES, PREFIX, Passenger

pytestmark = pytest.mark.skipif(
    not (MODULES / "mod_passenger.so").exists() or not importlib.util.find_spec("imp"),
    reason="it needs Debian's Passenger, which starts no Python after 3.11",
)

HOST = "https://ondemand.example.edu"
NAME = "größe"  # The lab's accounting keeps only Latin-1.


@pytest.fixture(scope="module")
def lab(open_lab):
    site = Site(
        [a100_node("n1")],
        {"gpu": "Nodes=n1"},
        slurm_conf=["PrivateData=jobs"],
        slurmdbd_conf=["PrivateData=jobs"],
        several_hosts=True,
        settings={"web": {"url": f"{HOST}{PREFIX}/"}, "mail": {"record_wait_s": 0}},
    )
    with open_lab(site) as lab:
        lab.configure(hooks={"mailprog": lab.root / "bin/mail"})
        lab.gpueff("setup", "--prefix", lab.prefix, user="root")
        lab.edit_slurm_conf([f"MailProg={lab.prefix}/hooks/mailprog"])
        yield lab


@pytest.fixture(scope="module")
def job_id(lab):
    job_id = lab.sbatch(load(seconds=2), "--gres=gpu:1", "-J", NAME, "--mail-type=END")
    lab.wait(job_id)
    collected(lab, job_id)
    return job_id


@pytest.fixture(scope="module")
def app(lab):
    """Installed by the line that setup prints, under the lab's root."""
    (line,) = re.findall(r"(?m)^ +(ln .* /var/www/ood/apps/sys/gpueff)$", lab.setup_output)
    (apps := lab.root / "ood/apps/sys").mkdir(parents=True)
    lab.run(line.replace("/var/www", str(lab.root)))
    return apps / "gpueff"


@pytest.fixture(scope="module")
def alice(lab, app):
    return Passenger(lab, app, "alice", 8001)


def test_the_menus_address_lists_the_jobs_and_each_link_opens(alice, job_id):
    first = alice.get(PREFIX)
    assert first.status == 200
    assert NAME in first.text
    assert "default-src 'none'" in first.headers["Content-Security-Policy"]
    links = set(re.findall(r'(?:href|src)="(?!#|data:)([^"]+)"', first.text))
    assert any(link.startswith(f"{PREFIX}/job/{job_id}") for link in links)
    for link in links:
        assert link.startswith(f"{PREFIX}/")
        assert alice.get(html.unescape(link)).status < 400, link


def test_the_box_for_a_job_id_leads_on_without_naming_a_host(alice, job_id):
    """Behind OnDemand's proxy, the app cannot know the scheme that the browser uses."""
    answer = alice.get(f"{PREFIX}/job?job={job_id}")
    assert answer.headers["Location"] == f"{PREFIX}/job/{job_id}"


def test_slurms_mail_links_to_the_jobs_page(lab, alice, job_id):
    (mail,) = lab.wait_for(lab.mails, "Slurm's mail")
    (link,) = re.findall(r"https://\S+", text_of(mail))
    page = alice.get(link.removeprefix(HOST))
    assert page.status == 200
    assert NAME in page.text
    assert "A100" in page.text


def test_an_escaped_path_is_read_as_elsewhere(alice):
    """Apache undoes the escapes of plain letters itself, so these are others."""
    assert "größe 1" in alice.get(f"{PREFIX}/job/gr%C3%B6%C3%9Fe%201").text


def test_another_user_sees_nothing_of_the_job(lab, app, job_id):
    bob = Passenger(lab, app, "bob", 8002)
    first, page = bob.get(f"{PREFIX}/"), bob.get(f"{PREFIX}/job/{job_id}")
    assert (first.status, page.status) == (200, 404)
    assert not any(word in first.text + page.text for word in (NAME, "alice"))
