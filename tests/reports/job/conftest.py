import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from gpueff.inventory.published import Published
from gpueff.model.codec import encode
from gpueff.settings.load import load_settings
from gpueff.spool.names import ARCHIVE, INVENTORY, archive_path
from gpueff.spool.shared import SharedDirectory
from gpueff.standalone.demo import cluster as demo_site

_SACCT = """#!{python}
import json, sys
print(json.dumps(sys.argv[1:]), file=open({root!r} + "/sacct-calls", "a"))
delimiter = next(word for word in sys.argv if word.startswith("--delimiter=")).partition("=")[2]
fields = sys.argv[sys.argv.index("-o") + 1].split(",")
for row in json.load(open({root!r} + "/sacct-rows")):
    print("".join(str(row.get(field, "")) + delimiter for field in fields))
"""


class LoginHost:
    """A shared directory, and an sacct that lists the same jobs whatever it is asked."""

    def __init__(self, root):
        self.root = root
        self.config = root / "gpueff.toml"
        self.config.write_text(
            f'[paths]\nshared_dir = "{root}/shared"\nlocal_dir = "{root}/local"\n'
            f'database = "{root}/absent.db"\n[slurm]\nbin_dir = "{root}"\nbackend = "commands"\n'
        )
        self.settings = load_settings(str(self.config))
        (root / "shared" / ARCHIVE).mkdir(parents=True)
        (root / "sacct").write_text(_SACCT.format(python=sys.executable, root=str(root)))
        (root / "sacct").chmod(0o755)
        self.inventory = encode(Published([replace(demo_site.inventory(), cluster="lab")]))
        self._shared = SharedDirectory(self.settings)
        self._shared.publish(INVENTORY, self.inventory)
        self._rows = []
        self.add()

    def add(self, *runs, archived=True, **fields):
        for run in runs:
            job = run.job
            if archived:
                path = archive_path(job.cluster, job.job_id, job.base_id, job.start)
                self._shared.publish(path, encode(run))
            row = {"JobID": job.job_id, "JobIDRaw": job.job_id_raw, "Cluster": job.cluster}
            row |= {"User": job.user, "UID": job.uid, "State": job.state, "NodeList": "n1"}
            row |= {"Submit": job.submit, "Start": job.start, "End": job.end}
            self._rows.append(row | fields)
        (self.root / "sacct-rows").write_text(json.dumps(self._rows))

    def sacct_calls(self):
        """The arguments of each."""
        log = self.root / "sacct-calls"
        return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    def gpueff(self, *arguments, python_options=(), stdout=subprocess.PIPE, **env):
        return subprocess.run(
            [sys.executable, *python_options, "-m", "gpueff", *arguments],
            env={**os.environ, "GPUEFF_CONFIG": str(self.config), "LC_ALL": "C.UTF-8", **env},
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )


@pytest.fixture
def host(tmp_path):
    return LoginHost(tmp_path)
