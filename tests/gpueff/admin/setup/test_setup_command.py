import os

import pytest

from gpueff.settings.load import load_settings

PLAIN = ["Prolog=H/prolog", "Epilog=H/epilog", "TaskEpilog=H/task-epilog", "PrologFlags=Alloc"]


def settings_of(machine):
    return load_settings(str(machine.config))


def test_without_slurm_it_prints_the_plain_lines_and_says_what_it_could_not_read(machine):
    assert machine.setup() == PLAIN
    assert f"could not read {machine.slurm_conf}" in machine.words
    assert f"\n#MailProg={machine.prefix}/hooks/mailprog\n" in machine.output
    assert (machine.prefix / "gpueff.db").exists()


def test_hooks_come_before_slurm_conf_and_that_before_reconfiguring(machine):
    machine.setup()
    places = [machine.output.index(text) for text in ("drains", "\nProlog=", "scontrol", "doctor")]
    assert places == sorted(places)


def test_it_leaves_slurm_conf_and_the_admins_file_alone(machine):
    machine.has_slurm("22.05", "MailProg=/site/smail")
    machine.setup()
    edited = machine.config.read_text().replace("#deadline_s = 5.0", "deadline_s = 9 # mine")
    machine.configure(edited)
    before = machine.slurm_conf.read_bytes()
    assert machine.setup() == PLAIN
    assert machine.config.read_text() == edited
    assert machine.slurm_conf.read_bytes() == before
    assert "gpueff_deadline_s=8.5\n" in (machine.prefix / "hooks" / "prolog").read_text()


def test_it_notes_where_slurm_lies_because_hooks_have_no_path(machine):
    machine.has_slurm("22.05")
    machine.setup()
    slurm = settings_of(machine).slurm
    assert (slurm.bin_dir, slurm.conf) == (f"{machine.root}/bin", str(machine.slurm_conf))


@pytest.mark.parametrize("release", ["22.05", "23.11"])
@pytest.mark.parametrize("existing", [None, "# Ours.\n[advice]\nmin_elapsed_s = 1\n"])
def test_an_older_slurm_gets_the_sites_hooks_chained(machine, release, existing):
    machine.has_slurm(release, "prolog=/site/p.d/* # all", "Epilog=e.sh", "TaskEpilog=/site/t")
    if existing:
        machine.configure(existing)
    assert machine.setup() == PLAIN
    hooks = settings_of(machine).hooks
    assert (hooks.prolog, hooks.task_epilog) == ("/site/p.d/*", "/site/t")
    assert hooks.epilog == f"{machine.root}/slurm/e.sh"
    assert machine.config.read_text().startswith(existing or "# gpueff")


def test_a_newer_slurm_gets_repeated_lines_with_our_prolog_last_and_our_epilog_first(machine):
    own = ["Prolog=/site/a", "Prolog=/site/p.d/*", "Epilog=/site/e", "TaskEpilog=/site/t"]
    machine.has_slurm("24.05", *own)
    assert machine.setup() == [
        *("Prolog=/site/a", "Prolog=/site/p.d/*", "Prolog=H/prolog"),
        *("Epilog=H/epilog", "Epilog=/site/e", "TaskEpilog=H/task-epilog", "PrologFlags=Alloc"),
    ]
    hooks = settings_of(machine).hooks
    assert (hooks.prolog, hooks.epilog, hooks.task_epilog) == ("", "", "/site/t")


@pytest.mark.parametrize("release", ["22.05", "25.11"])
def test_once_the_lines_are_pasted_it_prints_the_same_again(machine, release):
    machine.has_slurm(release, "Prolog=/site/p", "Epilog=/site/e", "PrologFlags=X11")
    lines = machine.setup()
    written = machine.config.read_text()
    assert "Put these lines" in machine.words
    assert "scontrol reconfigure" in machine.words
    machine.has_slurm(
        release, *(line.replace("=H/", f"={machine.prefix}/hooks/") for line in lines)
    )
    assert machine.setup() == lines
    assert machine.config.read_text() == written
    assert "has them already" in machine.words
    assert "scontrol reconfigure" not in machine.words


def test_a_chain_from_before_an_upgrade_of_slurm_does_not_run_twice(machine):
    machine.configure('[hooks]\nprolog = "/site/p"')
    machine.has_slurm("24.11", "Prolog=/site/p")
    assert machine.setup() == PLAIN


def test_it_follows_includes(machine):
    machine.has_slurm("22.05", "Include hooks.conf")
    machine.slurm_conf.with_name("hooks.conf").write_text("Epilog=/site/e\n")
    machine.setup()
    assert settings_of(machine).hooks.epilog == "/site/e"


@pytest.mark.parametrize("chained", ["", "/site/other"])
def test_a_line_that_would_end_the_sites_prolog_is_withheld(machine, chained):
    machine.has_slurm("22.05", "Prolog=/site/p")
    machine.configure(f'[hooks]\nprolog = "{chained}"\n')
    assert machine.setup() == PLAIN[1:]
    assert 'Set [hooks] prolog to "/site/p"' in machine.words


def test_a_site_that_calls_our_hook_itself_is_not_chained(machine):
    machine.setup()
    wrapper = machine.program("site/prolog", f"{machine.prefix}/hooks/prolog")
    machine.program("site/e.d/10-site", "true")
    (machine.root / "site/e.d/99-gpueff").symlink_to(machine.prefix / "hooks/epilog")
    machine.has_slurm("22.05", f"Prolog={wrapper}", f"Epilog={machine.root}/site/e.d/*")
    assert machine.setup() == PLAIN[2:]
    assert settings_of(machine).hooks.prolog == settings_of(machine).hooks.epilog == ""


def test_moving_to_another_prefix_takes_the_sites_program_along(machine):
    machine.has_slurm("22.05", "Prolog=/site/p")
    old = machine.root / "old"
    machine.gpueff("setup", "--prefix", old)
    machine.has_slurm("22.05", f"Prolog={old}/hooks/prolog", f"Epilog={old}/hooks/epilog")
    assert machine.setup() == PLAIN
    assert (settings_of(machine).hooks.prolog, settings_of(machine).hooks.epilog) == ("/site/p", "")


def test_a_chain_outlives_a_replaced_file_and_ends_when_the_admin_says_so(machine):
    machine.has_slurm("22.05", f"Epilog={machine.prefix}/hooks/epilog")
    machine.configure('[hooks]\nepilog = "/site/e"')
    machine.setup()
    machine.configure("")
    machine.setup()
    assert settings_of(machine).hooks.epilog == "/site/e"
    machine.configure('[hooks]\nepilog = ""')
    machine.setup()
    assert "Epilog no longer calls /site/e" in machine.words


@pytest.mark.parametrize(
    ("own", "merged"),
    [("X11,Contain", "Alloc,X11,Contain"), ("serial,alloc", "Alloc,serial"), ("Alloc", "Alloc")],
)
def test_prolog_flags_are_merged(machine, own, merged):
    machine.has_slurm("22.05", f"PrologFlags={own}")
    assert machine.setup()[-1] == f"PrologFlags={merged}"


def test_the_optional_mail_line_keeps_the_sites_program(machine):
    machine.has_slurm("22.05", "MailProg=/site/smail")
    assert machine.setup() == PLAIN
    assert "\n#MailProg=" in machine.output
    assert settings_of(machine).hooks.mailprog == "/site/smail"
    machine.configure("")
    machine.setup()
    assert "MailProg=" not in machine.output
    assert 'Set [hooks] mailprog to "/site/smail"' in machine.words


@pytest.mark.parametrize(
    ("release", "shipped"),
    [
        ("22.05", []),
        ("23.11", ["prolog", "epilog"]),
        ("25.11", ["prolog", "epilog", "task-epilog"]),
    ],
)
def test_a_configless_cluster_gets_the_form_that_its_release_ships(machine, release, shipped):
    machine.has_slurm(release, "SlurmctldParameters=idle_on_node_suspend,enable_configless")
    assert machine.setup() == PLAIN
    lines = [line for line in machine.output.splitlines() if "=gpueff-" in line]
    assert [line.partition("=gpueff-")[2] for line in lines] == shipped
    assert all(line.startswith("#") for line in lines)
    assert "configless" in machine.output


def test_a_hook_that_only_slurm_ships_is_not_chained(machine):
    machine.has_slurm("23.11", "SlurmctldParameters=enable_configless", "Prolog=p.sh")
    assert machine.setup() == PLAIN[1:]
    assert "copy it to every node" in machine.words
    machine.configure('[hooks]\nprolog = "/site/p.sh"')
    assert machine.setup() == PLAIN


def test_the_spank_plugin_needs_no_hook_lines_and_no_chain(machine):
    machine.has_slurm("22.05", "Prolog=/site/p")
    machine.slurm_conf.with_name("plugstack.conf").write_text("include *.plugins\n")
    machine.slurm_conf.with_name("a.plugins").write_text("optional /lib/gpueff.so hooks=/x\n")
    assert machine.setup() == ["PrologFlags=Alloc"]
    assert settings_of(machine).hooks.prolog == ""


@pytest.mark.parametrize(("written", "wanted"), [(None, "off"), ('format = "text"', "text")])
def test_comments_stay_off_beside_jobstats_unless_the_admin_wants_them(machine, written, wanted):
    script = machine.program("site/ctld.sh", "sacctmgr -i update job set AdminComment=JS1:$STATS")
    machine.has_slurm("23.02", f"EpilogSlurmctld={script}")
    if written:
        machine.configure(f"[comment]\n{written}\n")
    machine.setup()
    assert settings_of(machine).comment.format == wanted
    assert ("Jobstats" in machine.output) == (wanted == "off")


def test_several_hosts_are_told_what_they_need(machine):
    machine.has_slurm("23.02", "NodeName=g[01-40] Gres=gpu:4")
    machine.setup()
    assert "set [paths] shared_dir" in machine.words
    machine.configure(f'[paths]\nshared_dir = "{machine.root}/nfs"')
    machine.setup()
    assert "set [paths] shared_dir" not in machine.words
    assert f"setup --no-database --prefix {machine.prefix}" in machine.words
    assert f"collect --quiet --config {machine.config}' > /etc/cron.d/gpueff" in machine.words


def test_a_node_without_the_clusters_settings_is_told_to_copy_them(machine):
    machine.has_slurm("23.02", "NodeName=g[01-40] Gres=gpu:4")
    machine.setup("--no-database")
    assert f"Copy gpueff.toml from the collector's host to {machine.config}" in machine.words


def test_a_node_makes_no_shared_directory_under_an_empty_mount_point(machine):
    (mount := machine.root / "nfs").mkdir()
    machine.has_slurm("23.02")
    machine.configure(f'[paths]\nshared_dir = "{mount}"')
    assert machine.setup("--no-database") == PLAIN
    assert f"Warning: {mount} is not mounted here" in machine.words
    assert list(mount.iterdir()) == []
    assert (machine.prefix / "local").is_dir()
    machine.setup()
    machine.setup("--no-database")
    assert "not mounted" not in machine.words


def test_a_second_database_for_one_shared_directory_is_warned_of(machine):
    settings = f'[paths]\nshared_dir = "{machine.root}/nfs"'
    machine.configure(settings)
    for _ in range(2):
        machine.setup()
        assert "two collectors" not in machine.words
    machine.prefix = machine.root / "node"
    machine.config = machine.prefix / "gpueff.toml"
    machine.configure(settings)
    machine.setup()
    assert f"remove {machine.prefix}/gpueff.db here and use --no-database" in machine.words


def test_the_sites_own_folder_of_hooks_is_not_overwritten(machine):
    own = machine.program("slurm/hooks/prolog", "echo site")
    machine.has_slurm("22.05", f"Prolog={own}")
    done = machine.gpueff("setup", "--prefix", machine.slurm_conf.parent)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"{own} is not gpueff's" in done.stderr
    assert list(own.parent.iterdir()) == [own]
    assert own.read_text() == "#!/bin/sh\necho site\n"


def test_another_file_beside_the_configuration_takes_the_hooks_only_if_it_exists(machine):
    machine.has_slurm("22.05", f"Prolog={machine.prefix}/hooks/prolog")
    machine.configure('[hooks]\nprolog = "/site/p"')
    machine.setup()
    stub, other = machine.prefix / "hooks/prolog", machine.prefix / "gpuef.toml"
    before = stub.read_text()
    done = machine.gpueff("setup", "--config", other)
    assert (done.returncode, other.exists(), stub.read_text()) == (1, False, before)
    assert f"belong to {machine.config}" in done.stderr
    other.touch()
    assert machine.gpueff("setup", "--config", other).returncode == 0
    assert f"gpueff_config={other}\n" in stub.read_text()
    assert "gpueff_chained=/site/p\n" in stub.read_text()


def test_a_prefix_with_a_space_is_quoted(machine):
    machine.prefix = machine.root / "my site's"
    assert machine.setup()[0] == 'Prolog="H/prolog"'
    assert machine.hook("prolog").returncode == 0


@pytest.mark.parametrize(
    ("args", "config", "code", "cause"),
    [
        (["--prefix", ""], None, 2, "needs a directory"),
        (["--prefix", "a#b"], None, 2, "slurm.conf cannot name"),
        (["--prefix", "a\nb"], None, 2, "slurm.conf cannot name"),
        (["--prefix", "bin/sacct"], None, 1, "is not a directory"),
        (["--prefix", "bin/sacct/below"], None, 1, "Not a directory"),
        (["--prefix", "gpueff", "--config", "x"], None, 2, "leave out --config"),
        (["--prefix", "gpueff"], "[hooks", 1, "is broken"),
        (["--prefix", "gpueff"], '[hooks]\nprolog = "p.sh"', 1, "must be a full path"),
        (["--prefix", "gpueff"], '[hooks]\nprolog = "PREFIX/hooks/prolog"', 1, "call itself"),
    ],
)
def test_bad_input_gets_one_line(machine, args, config, code, cause):
    if config:
        machine.configure(config.replace("PREFIX", str(machine.prefix)))
    done = machine.gpueff("setup", *args)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (code, "", 1)
    assert cause in done.stderr
    assert not (machine.prefix / "hooks").exists()


def test_a_second_host_gets_no_database_and_is_told_which_one_collects(machine):
    machine.has_slurm("23.02")
    machine.configure(f'[paths]\nshared_dir = "{machine.root}/nfs"')
    machine.setup()
    role = machine.root / "nfs/collector-host.json"
    role.write_text(role.read_text().replace(os.uname().nodename, "far"))
    said = machine.gpueff("doctor", "--config", machine.config).stdout
    assert "The collector runs on far" in said
    assert "the collector's host)" not in said
    (machine.prefix / "gpueff.db").unlink()
    machine.setup()
    assert "The collector runs on far" in machine.words
    assert not (machine.prefix / "gpueff.db").exists()


def test_an_edited_list_of_whole_node_partitions_is_only_a_warning(machine):
    machine.has_slurm("23.02")
    machine.setup()
    machine.configure('[recorder]\nwhole_node_partitions = ["big"]')
    said = " ".join(machine.gpueff("doctor", "--config", machine.config).stdout.split())
    assert "warning The hooks were written for whole_node_partitions" in said
