from pathlib import Path

import pytest

from gpueff.model.codec import encode
from gpueff.settings.load import settings_from
from gpueff.slurm_hooks.shipper.shipper import ship_outbox
from gpueff.spool.local import NodeDirectory
from gpueff.spool.names import ARCHIVE, INBOX, LIVE, inbox_name
from gpueff.spool.shared import SharedDirectory
from tests.rigs.bad_disk import unreadable
from tests.rigs.builders import make_run


def test_a_record_that_cannot_be_read_waits_and_holds_up_no_other(tmp_path):
    for folder in (INBOX, LIVE, ARCHIVE):
        (tmp_path / "shared" / folder).mkdir(parents=True)
    shared = SharedDirectory(settings_from({}, str(tmp_path)))
    node = NodeDirectory(str(tmp_path / "local"), "n1")
    node.create()
    for job_id_raw in (1, 2, 3):
        record = make_run(job_id_raw=job_id_raw).records[0]
        Path(node.outbox, inbox_name(record)).write_bytes(encode(record))
    first, *others = node.waiting()
    with unreadable(first):
        assert ship_outbox(node, shared) == others
        with pytest.raises(OSError, match=r"Input/output error"):
            ship_outbox(node, shared)
    assert (ship_outbox(node, shared), node.waiting()) == ([first], [])
