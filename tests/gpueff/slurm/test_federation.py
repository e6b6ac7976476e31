"""A federated job's origin keeps a REVOKED row, and shows the run only with --federation."""

import sys

from gpueff.settings.recording import Slurm
from gpueff.slurm.accounting import rows_for_ids

SACCT = """
import sys
mark = next(word for word in sys.argv if word.startswith("--delimiter=")).partition("=")[2]
job = dict(JobID="67108901", JobIDRaw="67108901", Submit="1000", Start="1010")
rows = [job | dict(Cluster="alpha", State="REVOKED", NodeList="None assigned")]
if "--federation" in sys.argv:
    rows.append(job | dict(Cluster="beta", State="COMPLETED", NodeList="g1"))
names = sys.argv[sys.argv.index("-o") + 1].split(",")
for row in rows:
    print("".join(row.get(name, "") + mark for name in names))
"""


def test_the_run_is_found_on_the_cluster_that_took_it(tmp_path):
    (tmp_path / "sacct").write_text(f"#!{sys.executable}{SACCT}")
    (tmp_path / "sacct").chmod(0o755)
    (row,) = rows_for_ids(Slurm(bin_dir=str(tmp_path), backend="commands"), ["67108901"])
    assert (row.job.cluster, row.job.state, row.job.nodes) == ("beta", "COMPLETED", ["g1"])
