import pytest

from gpueff.base.errors import GpueffError
from gpueff.inventory.published import known_inventory, publish_inventory
from gpueff.settings.load import settings_from
from gpueff.store.database import open_database
from tests.gpueff.advice import sites


def test_nothing_poorer_takes_the_place_of_a_lost_inventory(tmp_path):
    (tmp_path / "slurm.conf").write_text(f"ClusterName=lab\n{sites.SLICES}")
    (tmp_path / "shared").mkdir()
    silent = {"bin_dir": str(tmp_path), "conf": str(tmp_path / "slurm.conf")}
    settings = settings_from({"slurm": silent}, str(tmp_path))
    publish_inventory(settings, None)
    with open_database(settings.paths.database, write=True) as db:
        assert known_inventory(settings, "lab", db).types
        (tmp_path / "shared/inventory.json").write_text("{")
        with pytest.raises(GpueffError):
            publish_inventory(settings, db)
        assert known_inventory(settings, "lab", db) is None
