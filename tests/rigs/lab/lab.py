"""A real Slurm with gpueff installed, as a test sees it."""

import email
import email.policy
import json
import re
import textwrap
from pathlib import Path

import tomli

from tests.rigs.lab import install
from tests.rigs.lab.cluster import Cluster, slurm_prefix
from tests.rigs.lab.sandbox import SCRIPTS
from tests.rigs.lab.site import Site

HOOK_LINE = re.compile(r"^\s*((?:Prolog|Epilog|TaskEpilog|MailProg|PrologFlags)=.*)", re.M)
MAIL_SETTINGS = {
    "smtp_host": "127.0.0.1",
    "smtp_port": 25,
    "sender": "gpueff@example.org",
    "domain": "example.org",
}
UNFINISHED = {"PENDING", "RUNNING", "SUSPENDED"}
FIELD_SEPARATOR = "\x1f"


class Lab(Cluster):
    """Use it as a context manager: `with Lab(site) as lab`."""

    def __init__(self, site=None):
        super().__init__(site or Site())
        self.prefix = self.root / "gpueff"
        self.config = self.prefix / "gpueff.toml"
        self.shared = self.root / "shared"
        self.python = self.root / "bin" / "python"
        self.setup_output = None
        self.env |= {"GPUEFF_CONFIG": self.config, "TMUX_TMPDIR": self.root / "tmp"}

    def __enter__(self):
        try:
            self.isolate([*install.NEEDED_PATHS, slurm_prefix()])
            self.add_users(["alice", "bob", *(["gpueff"] if self.site.service_account else [])])
            self._install_programs()
            self.start_cluster()
            self._start_relay()
            self._set_up_gpueff()
            self.start(*self.nodes)
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def _install_programs(self):
        install.make_python(self)
        for name in ("sendmail", "mail"):
            program = self.root / "bin" / name
            install.write_program(program, (SCRIPTS / "sendmail").read_text())
            # The machine's own would carry test mail out of the lab.
            for own in filter(Path.exists, (Path("/usr/bin", name), Path("/usr/sbin", name))):
                self.run(["mount", "--bind", program, own], host=None)
        install.copy_package(self.root, "tests/rigs/standin")
        install.add_command(self.root, "gpu-load", "standin.load")

    def _start_relay(self):
        handler = ["-c", "aiosmtpd.handlers.Mailbox", self.root / "mail"]
        relay = [self.python, "-m", "aiosmtpd", "-n", "-u", "-l", "127.0.0.1:25", *handler]
        self.spawn(relay, "relay", host="admin")

    def _set_up_gpueff(self):
        site = self.site
        self.prefix.mkdir()
        if site.install:
            site.installer(self)
        if site.several_hosts:
            state = Path("/var/lib/gpueff")
            paths = {"local_dir": state / "local", "database": state / "db" / "gpueff.db"}
            self.configure(paths={**paths, "shared_dir": self.shared})
        if site.settings:
            self.configure(site.settings)
        lines = []
        if site.install and site.setup:
            setup = ["gpueff", "setup", "--prefix", self.prefix]
            self.setup_output = self.run(setup, host="admin").stdout
            for node in self.nodes if site.several_hosts else ():
                self.run([*setup, "--no-database"], host=node)
            lines = HOOK_LINE.findall(self.setup_output) if site.hooks else []
        plugins = "".join(f"{line}\n" for line in site.plugstack_conf)
        self.conf_path("plugstack.conf").write_text(plugins.replace("{prefix}", str(self.prefix)))
        if lines or plugins:
            self.edit_slurm_conf(lines)

    def configure(self, sections=None, /, **more):
        """Merge TOML text, or sections as dictionaries, into gpueff.toml. None removes a key."""
        changes = tomli.loads(sections) if isinstance(sections, str) else sections or {}
        settings = tomli.loads(self.config.read_text()) if self.config.exists() else {}
        for name, keys in {**changes, **more}.items():
            if isinstance(keys, dict):
                merged = {**settings.get(name, {}), **keys}
                keys = {key: value for key, value in merged.items() if value is not None}
            settings[name] = keys
        draft = self.config.with_suffix(".new")
        draft.write_text(install.toml_text(settings))
        draft.replace(self.config)

    def gpueff(self, *args, user="alice", host=None, **options):
        """Ordinary users run it on the login host; root and the gpueff account on "admin"."""
        host = host or ("admin" if user in ("root", "gpueff") else "login")
        return self.run(["gpueff", *args], user, host, **options)

    def runs(self, *args, **options):
        """The runs that `gpueff ARGS --json` prints."""
        return json.loads(self.gpueff(*args, "--json", **options).stdout)["runs"]

    def sbatch(self, script, *options, user="alice", **run_options):
        """Submit a script, with or without a #! line, and return the job's id as a string."""
        script = textwrap.dedent(script).strip()
        script = f"{'' if script.startswith('#!') else '#!/bin/bash'}\n{script}\n".lstrip()
        submit = ["sbatch", "--parsable", *options]
        return self.run(submit, user, input=script, **run_options).stdout.strip().partition(";")[0]

    def sacct(self, job_id, fields, *options):
        """A dictionary per allocation, keyed as in `fields`; with "--steps", per step too."""
        names = fields.split(",") if isinstance(fields, str) else fields
        options = [o for o in options if o != "--steps"] + ([] if "--steps" in options else ["-X"])
        command = ["sacct", "-nP", f"--delimiter={FIELD_SEPARATOR}", "-o", ",".join(names)]
        output = self.run([*command, "-j", job_id, *options], env={"SLURM_TIME_FORMAT": "%s"})
        rows = (line.split(FIELD_SEPARATOR) for line in output.stdout.split("\n")[:-1])
        return [dict(zip(names, row, strict=True)) for row in rows]

    def states(self, job_id, *options):
        """What squeue says of a job's parts. Empty once it has ended and its Epilogs are done."""
        squeue = ["squeue", "-h", "-o", "%T", "-j", job_id, *options]
        return [s for s in self.run(squeue, check=False).stdout.split() if s.isupper()]

    def wait_running(self, job_id, *options):
        self.wait_for(lambda: "RUNNING" in self.states(job_id, *options), f"job {job_id} to run")

    def wait(self, *job_ids, cluster=None):
        """Until the jobs have ended, their Epilogs are done, and slurmdbd (if up) knows it."""
        options = ["-M", cluster] if cluster else []

        def ended(job_id):
            if self.states(job_id, *options):
                return False
            if "slurmdbd" not in self._daemons:
                return True
            states = {row["State"] for row in self.sacct(job_id, "State", *options)}
            return states and not states & UNFINISHED

        for job_id in job_ids:
            self.wait_for(lambda job_id=job_id: ended(job_id), f"job {job_id} to end")

    def comment(self, job_id, *options):
        """Wait until each part of the job has an AdminComment, and return the first."""

        def written():
            comments = [row["AdminComment"] for row in self.sacct(job_id, "AdminComment", *options)]
            return comments and all(comments) and comments[0]

        return self.wait_for(written, f"the comment of job {job_id}")

    def output(self, job_id):
        """The text of the job's slurm-ID.out, in whichever home it lies."""
        (path,) = (self.root / "home").glob(f"*/slurm-{job_id}.out")
        return path.read_text(errors="replace")

    def drained_nodes(self):
        """Each drained or draining node, with Slurm's reason."""
        lines = self.run(["sinfo", "-hN", "-t", "drain", "-o", "%N %E"]).stdout.splitlines()
        return dict(line.split(" ", 1) for line in lines if line.split()[0] in self.nodes)

    def gpueff_processes(self, host=None):
        """The hooks, recorders, shippers and commands that are alive."""
        signs = ("gpueff.hook", "-m gpueff ", f"{self.prefix}/", f"{self.root}/bin/gpueff")
        return [p for p in self.processes(host) if any(sign in p.command for sign in signs)]

    def settle(self):
        """Wait until no process of gpueff is left."""
        self.wait_for(lambda: not self.gpueff_processes(), "gpueff's processes to end")

    def log_tails(self, lines=12):
        """Also what tells where a record got stuck. It asks no host, since one may be hanging."""
        shown = [super().log_tails(lines)]
        for home in (self.prefix, self.root, *self.root.glob("hosts/*")):
            for path in (*home.glob("local/*/gpueff.log"), *home.glob("shared/collector.json")):
                tail = path.read_text(errors="replace").splitlines()[-lines:]
                shown += [f"== {path.relative_to(self.root)}", *tail]
            for path in (*home.glob("local/*/outbox/[!.]*"), *home.glob("shared/inbox/*")):
                shown.append(f"== waiting: {path.relative_to(self.root)}")
        return "\n".join(shown)

    def mails(self):
        """What the relay took, oldest first. X-MailFrom and X-RcptTo hold the envelope."""
        files = sorted(self.root.glob("mail/new/*"), key=lambda path: path.stat().st_mtime_ns)
        return [
            email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            for path in files
        ]

    def clear_mails(self):
        for path in self.root.glob("mail/new/*"):
            path.unlink()
