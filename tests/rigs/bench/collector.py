"""`gpueff collect` against the real slurmdbd, whose database gets copies of one real job's rows."""

import shlex
import shutil
import time
from dataclasses import dataclass, replace

from gpueff.model.codec import encode
from gpueff.spool.names import ARCHIVE, INBOX, inbox_name
from gpueff.standalone.demo.gpu import steady
from gpueff.standalone.demo.jobs import Script, simulate
from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.recorder import GPU_COUNT, full_node
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.bench.watched import Watched
from tests.rigs.lab.cluster import slurm_prefix
from tests.rigs.lab.install import write_program
from tests.rigs.lab.sandbox import USERS

RECORDS, COMMENTS = 5000, 300
ROUNDS = 3
ELAPSED_S = 4000  # Timelines are at their longest just before their buckets merge, at 4096 s.
LOGGED_BYTES = (
    "SELECT avg(length(concat(name, actor, info))) FROM txn_table WHERE info LIKE '%gpueff1%'"
)
SLURM_PROGRAMS = ("sacct", "sacctmgr", "scontrol", "sinfo", "squeue")


@dataclass
class Pass:
    stored_s: float  # From the command's start until the inbox was empty.
    whole_s: float
    cpu_s: float
    slurm_calls: list[tuple[float, str]]  # When each began, and its program.
    archive_bytes: float  # Each of these is per record.
    archive_disk_bytes: float
    database_bytes: float
    accounting_cpu_s: float


def measure(bench):
    with bench.lab(full_node("n1")) as lab:
        rig = _Rig(lab)
        narrow = min((rig.make_pass(RECORDS, 1) for _ in range(ROUNDS)), key=lambda p: p.stored_s)
        wide = rig.make_pass(RECORDS, GPU_COUNT)
        rig.configure(comment={"format": "text"})
        commented = rig.make_pass(COMMENTS, 1)
        written = int(rig.sql("SELECT count(*) FROM lab_job_table WHERE admin_comment LIKE 'gpu%'"))
        logged_bytes = float(rig.sql(LOGGED_BYTES))
    unit, each = "records a second", f"{number(RECORDS / narrow.cpu_s)} per second of CPU"
    note = f"with judging: {number(RECORDS / narrow.whole_s)}, or {each}"
    what = "Collector, inbox to SQLite and archive"
    yield Figure(f"{what}, 1 GPU", RECORDS / narrow.stored_s, unit, note=note)
    yield Figure(f"{what}, {GPU_COUNT} GPUs", RECORDS / wide.stored_s, unit)
    note = f"{COMMENTS} records with their comments: {len(commented.slurm_calls)}"
    what = f"Slurm calls in a pass over {RECORDS:,} records"
    yield Figure(what, len(narrow.slurm_calls), "calls", at_most=10, note=note)
    rate = written / _commenting_s(commented.slurm_calls)
    note = f"{logged_bytes:.0f} bytes each in its transaction table"
    yield Figure("Comments written to slurmdbd", rate, "a second", note=note)
    note = f"without: {number(1000 * narrow.accounting_cpu_s)} ms"
    what = "CPU of slurmdbd and MariaDB for a job, with its comment"
    yield Figure(what, 1000 * commented.accounting_cpu_s, "ms", note=note)
    for gpus, done in (("1 GPU", narrow), (f"{GPU_COUNT} GPUs", wide)):
        note = f"{done.archive_disk_bytes:,.0f} on disk; {done.database_bytes:,.0f} in SQLite"
        yield Figure(f"Archived run, {gpus}", done.archive_bytes, "bytes", note=note)


def _commenting_s(calls):
    """From the sacct that reads the old comments to the one that checks the new."""
    writes = [place for place, (_, program) in enumerate(calls) if program == "sacctmgr"]
    return calls[writes[-1] + 1][0] - calls[writes[0] - 1][0]


class _Rig:
    def __init__(self, lab):
        self._lab = lab
        self._calls = lab.root / "tmp" / "slurm-calls"
        self._database = lab.path("/var/lib/gpueff/db/gpueff.db", "admin")
        self._next_id = 1000
        self._models = {}
        for count in (1, GPU_COUNT):
            self._models[count] = lab.sbatch("gpu-load --seconds 2", f"--gres=gpu:{count}")
        lab.wait(*self._models.values())
        lab.settle()
        self.configure(comment={"format": "off"}, slurm={"bin_dir": self._counting_commands()})

    def configure(self, **sections):
        """The pass after a change surveys the site, as one does every ten minutes."""
        self._lab.configure(sections)
        self._lab.gpueff("collect", user="root")

    def _counting_commands(self):
        directory = self._lab.root / "counting"
        directory.mkdir()
        self._calls.touch()
        self._calls.chmod(0o666)
        for name in SLURM_PROGRAMS:
            real = shlex.quote(str(slurm_prefix() / "bin" / name))
            script = f'#!/bin/sh\necho $(date +%s.%N) {name} >> {self._calls}\nexec {real} "$@"\n'
            write_program(directory / name, script)
        return directory

    def make_pass(self, count, gpu_count):
        ids = range(self._next_id, self._next_id + count)
        self._next_id, start = ids.stop, int(time.time()) - ELAPSED_S
        self._copy_job(self._models[gpu_count], ids, start)
        self._fill_inbox(gpu_count, ids, start)
        self._calls.write_text("")
        before = self._totals()
        # A pass may run out of time for its comments; those that it wrote are counted.
        commands = {"began": ["date", "+%s.%N"], "pass": ["sh", "-c", "gpueff collect || true"]}
        began, timing = time_in_turn(commands, 1, self._lab, host="admin").values()
        if f"Stored {count:,} runs; 0 records waiting" not in timing.output:
            raise RuntimeError(timing.output)
        calls = map(str.split, self._calls.read_text().splitlines())
        return Pass(
            (self._lab.shared / INBOX).stat().st_mtime - float(began.output),
            timing.best_s,
            timing.cpu_s,
            sorted((float(when), program) for when, program in calls),
            *((now - then) / count for then, now in zip(before, self._totals(), strict=True)),
        )

    def _totals(self):
        files = [path.stat() for path in self._lab.shared.glob(f"{ARCHIVE}/*/*/*.json")]
        on_disk = sum(512 * file.st_blocks for file in files)
        sizes = sum(file.st_size for file in files), on_disk, self._database.stat().st_size
        daemons = [
            Watched.on(self._lab, "admin", process.pid)
            for process in self._lab.processes("admin")
            if process.command.startswith(("slurmdbd", "mariadbd"))
        ]
        return *sizes, sum(daemon.ticked_cpu_s() for daemon in daemons)

    def sql(self, statement):
        client = ["mariadb", "--no-defaults", "-NS", "/run/mariadb/socket", "slurm_acct_db"]
        return self._lab.run(client, host="admin", input=statement).stdout

    def _copy_job(self, model, ids, start):
        key = self.sql(f"SELECT job_db_inx FROM lab_job_table WHERE id_job = {model}")
        changes = {"job_db_inx": "seq", "id_job": "seq", "time_end": start + ELAPSED_S}
        changes |= dict.fromkeys(("time_submit", "time_eligible", "time_start"), start)
        for table in ("lab_job_table", "lab_step_table"):
            names = [line.split()[0] for line in self.sql(f"DESCRIBE {table}").splitlines()]
            values = ", ".join(str(changes.get(name, f"`{name}`")) for name in names)
            copies = f"seq_{ids[0]}_to_{ids[-1]}, {table} WHERE job_db_inx = {key}"
            self.sql(f"INSERT INTO {table} SELECT {values} FROM {copies}")

    def _fill_inbox(self, gpu_count, ids, start):
        workloads = [steady(20 + 9 * index, 30_500 + index, 45) for index in range(gpu_count)]
        (model,) = simulate(Script(0, "alice", "", ELAPSED_S, workloads), start).records
        model = replace(model, cluster="lab", node="n1", uid=USERS["alice"], start=start)
        for job_id in ids:
            record = replace(model, job_id_raw=job_id)
            path = self._lab.shared / INBOX / inbox_name(record)
            path.write_bytes(encode(record))
            shutil.chown(path, USERS["gpueff"])
