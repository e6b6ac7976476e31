import random

from gpueff.model.void import Void
from gpueff.store.database import open_database, transaction
from gpueff.store.runs import save_run
from gpueff.store.verdicts import HOURS_DUE
from gpueff.store.voids import add_void
from tests.rigs.builders import START, make_gpu, make_run

NODES = ["n1", "n2", "n3"]


def some_run(chance, raw_id):
    run = make_run(
        make_gpu((60, 10, 1)),
        job_id_raw=raw_id,
        job_id=chance.choice([str(raw_id), f"7_{raw_id}", f"8+{raw_id}"]),
        cluster=chance.choice(["lab", "other"]),
        uid=chance.choice([2001, 2002]),
        start=START + 30 * chance.randrange(10),
        nodes=["n1", *chance.sample(NODES[1:], chance.randrange(3))],
        gpu_count=chance.choice([1, 3]),
    )
    if chance.random() < 0.3:
        run.records = []
    return run


def some_void(chance):
    start = START + 30 * chance.randrange(-2, 10)
    void = Void("why", "root", START, start, start + 30 * chance.randrange(1, 10))
    void.cluster = chance.choice([None, "lab"])
    if chance.random() < 0.5:
        void.nodes = chance.sample(NODES, chance.randrange(1, 3))
    else:
        void.job_id, void.uid = chance.choice(["7", "8", "7_101", "102"]), 2001
    return void


def test_a_void_outdates_exactly_the_runs_that_it_covers(tmp_path):
    chance, total = random.Random(1), 0
    with open_database(str(tmp_path / "db"), write=True) as db, transaction(db):
        made = [some_run(chance, raw_id) for raw_id in range(100, 160)]
        runs = {save_run(db, run): run for run in made}
        for void in [some_void(chance) for _ in range(100)]:
            db.execute("UPDATE judgement SET generation = 1")
            covered = {run_id for run_id, run in runs.items() if void.covers(run)}
            assert add_void(db, void) == len(covered)
            due = db.execute("SELECT run_id FROM judgement WHERE generation = ?", (HOURS_DUE,))
            assert {run_id for (run_id,) in due} == covered
            total += len(covered)
    assert total > 100
