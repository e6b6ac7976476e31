import pytest

from gpueff.collector.verdicts import refresh_briefly, refresh_verdicts
from tests.reports.site.stored_site import StoredSite, gpu, inventory, run

VERDICTS = "SELECT finding, fits FROM runs ORDER BY run_id"


@pytest.mark.parametrize("content", [None, b"junk", b'{"format": 99}'])
def test_verdicts_stay_while_neither_the_file_nor_slurm_tells_the_gpus(tmp_path, content):
    site, path = StoredSite(tmp_path), tmp_path / "shared" / "inventory.json"

    def judged():
        with site.open() as db:
            refresh_briefly(db, site.settings, 60, 0)
            refresh_verdicts(db, site.settings)
        return site.rows(VERDICTS)

    site.store(run(gpu(10, mem_mib=4096)))
    (verdict,) = judged()
    assert verdict[0] == "too-large"
    path.unlink()
    if content:
        path.write_bytes(content)
    site.store(run(gpu(10, mem_mib=4096)))
    assert judged() == [verdict, (None, None)]
    site.publish(inventory())
    assert judged() == [verdict, verdict]
