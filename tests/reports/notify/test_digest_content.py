"""What a digest says."""

import pytest

from gpueff.collector.verdicts import refresh_verdicts
from gpueff.inventory.model import Inventory
from gpueff.reports.notify.digest_content import preview_digests
from gpueff.store.database import open_database
from tests.reports.notify.mail_site import DAY, HOUR
from tests.reports.notify.relay import text_of, words_of
from tests.rigs.builders import make_gpu


def test_the_worst_jobs_are_shown_with_repeats_folded_and_the_rest_summed(site):
    site.configure(notify={"jobs_shown": 2})
    site.add(name="sweep_1", hours=4), site.add(name="sweep_2", hours=5), site.add(name="sweep_3")
    site.add(name="big", hours=12), site.add(name="a", hours=2), site.add(name="b", hours=1)
    site.add(make_gpu((6 * HOUR, 95, 70000)), name="busy")
    (mail,) = site.send()
    assert mail["Subject"] == "Your jobs on lab left 30 GPU-hours idle"
    assert [line for line in text_of(mail).splitlines() if line.endswith("idle")] == [
        "sweep_3 (job 102 and 2 like it): 15 GPU-hours idle",
        "big (job 103): 12 GPU-hours idle",
    ]
    assert "6 of your jobs" in words_of(mail)
    assert "The other 2 jobs left 3 GPU-hours idle." in words_of(mail)
    assert "sweep_3 (job 102 and 2 like it)" in text_of(mail, "html")
    assert max(map(len, text_of(mail).splitlines())) <= 80


def test_an_array_of_a_thousand_tasks_is_one_line_in_one_mail(site):
    site.store(*(site.run(job_id=f"100_{task}", hours=0.5) for task in range(1000)))
    (mail,) = site.send()
    assert "train (array 100, 1,000 tasks): 500 GPU-hours idle" in text_of(mail)
    assert len(text_of(mail).splitlines()) < 30
    site.age_mail(8 * DAY)
    assert site.send() == []


def test_a_heterogeneous_job_is_one_job_in_one_mail(site):
    site.add(job_id="300+0", job_id_raw=300), site.add(job_id="300+1", job_id_raw=301, hours=7)
    (mail,) = site.send()
    assert mail["Subject"] == "Your job on lab left 13 GPU-hours idle"
    assert "train (job 300): 13 GPU-hours idle" in text_of(mail)
    assert "The worst, job 300+1, held an A100 80GB for 7 hours." in words_of(mail)


def some_unused(site, **job):
    site.add(make_gpu((6 * HOUR, 90, 70000)), make_gpu((6 * HOUR, 0, 0), uuid="GPU-1"), **job)
    return site.send()[0]


def test_sbatch_lines_can_be_pasted_as_they_are(site):
    mail = some_unused(site)
    assert b"\n#SBATCH --gres=gpu:a100:1\n" in mail.raw
    assert "#SBATCH --gres=gpu:a100:1" in text_of(mail, "html")


def test_an_interactive_job_gets_options_instead(site):
    text = text_of(some_unused(site, batch=False))
    assert "\n--gres=gpu:a100:1 --mem=32G\n" in text
    assert "#SBATCH" not in text


@pytest.mark.parametrize(("hours", "word"), [(6, "down from"), (20, "close to"), (30, "up from")])
def test_a_digest_is_compared_with_the_last(site, hours, word):
    site.add(hours=20)
    assert "last digest" not in words_of(site.send()[0])
    site.age_mail(8 * DAY)
    site.add(hours=hours)
    assert f"{word} 20 GPU-hours in your last digest" in words_of(site.send()[0])


def test_money_and_co2_are_shown_where_the_site_sets_them(site):
    site.add(hours=10)
    site.gpueff("notify")
    assert "worth" not in site.out
    assert "CO2" not in site.out
    site.configure(cost={"gpu_hour": 2.5, "currency": "EUR", "co2_g_per_kwh": 400})
    words = words_of(site.send()[0])
    assert "worth 25.00 EUR" in words
    assert "0.60 kWh, which stands for 240 g of CO2" in words


@pytest.mark.parametrize(
    "name",
    [
        "x\r\nBcc: eve@example.org\r\n\r\n.\r\n",
        "<script>alert(1)</script>",
        '"><img src=x>{{ 7 * 7 }}',
        "\x1b[2J\u202e\u2028训练",
        "x\n#SBATCH --mem=1",
        "y" * 5000,
    ],
    ids=range(6),
)
def test_a_job_name_adds_no_header_markup_or_line(site, name):
    site.add(user="bob", hours=7), site.add(name=name)
    plain, odd = site.send()
    assert odd.keys() == plain.keys()
    assert odd.recipients == ["alice@example.org"]
    assert text_of(odd, "html").count("<") == text_of(plain, "html").count("<")
    for line in text_of(odd).split("\n"):
        assert line.isprintable()
        assert len(line) <= 80
        assert not line.startswith(("Bcc", "#SBATCH --mem"))


def test_a_site_can_replace_a_template(site):
    site.configure(mail={"templates_dir": site.root})
    site.file(
        "digest.jinja",
        "{% set subject %}Idle: {{ entries[0].name }}{% endset %}\n"
        "{% call style.paragraph() %}Mind {{ entries[0].name }}.{% endcall %}\n",
    )
    site.add(name="a<b")
    (mail,) = site.send()
    assert mail["Subject"] == "Idle: a<b"
    assert "Hello alice,\n\nMind a<b.\n" in text_of(mail)
    assert "Mind a&lt;b." in text_of(mail, "html")


@pytest.mark.parametrize(
    ("template", "cause"),
    [("\n{% if %}", "line 2 of"), ("{{ nothing }}", "'nothing' is undefined"), ("hi", "subject")],
)
def test_a_broken_template_is_one_line_and_loses_no_digest(site, template, cause):
    site.configure(mail={"templates_dir": site.root})
    path = site.file("digest.jinja", template)
    site.add()
    assert site.send(code=1) == []
    assert cause in site.err
    assert site.err.count("\n") == 1
    path.unlink()
    assert len(site.send()) == 1


def test_a_preview_needs_no_relay_and_uses_up_nothing(site):
    site.add(ago_s=90 * DAY, hours=1), site.add(user="bob")
    with open_database(site.settings.paths.database, write=True) as db:
        refresh_verdicts(db, site.settings)
        previews = list(preview_digests(db, Inventory(), site.settings))
    assert [user for user, _ in previews] == ["bob", "alice"]
    assert previews[0][1].text == text_of(site.send()[0])


def test_advice_after_a_cancelled_session_has_its_condition(site):
    mail = some_unused(site, batch=False, state="CANCELLED", time_limit_s=DAY)
    assert "If the session had done its work when it was cancelled: 1 of the 2" in words_of(mail)


def test_a_wrapped_command_gets_options_for_sbatch(site):
    mail = some_unused(site, command_line_options=["gres", "wrap"])
    assert "Next time, give sbatch:" in words_of(mail)
    assert "\n--gres=gpu:a100:1 --mem=32G\n" in text_of(mail)
    assert "#SBATCH" not in text_of(mail) + text_of(mail, "html")
