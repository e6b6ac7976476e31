from gpueff.admin.doctor.cards import check_cards
from gpueff.store.database import open_database
from gpueff.store.runs import save_run
from tests.rigs.builders import START, make_gpu, make_run


def test_a_faulty_card_is_named_until_a_sound_run_on_that_very_card(tmp_path):
    def save(number, index, ghost_s=0):
        gpu = make_gpu((600, 0, 0), uuid=f"GPU-{index}", index=index)
        gpu.ghost_s = ghost_s
        save_run(db, make_run(gpu, job_id_raw=number, start=START + 1000 * number))
        return [line for each in check_cards(db, START) for line in each.lines]

    with open_database(str(tmp_path / "gpueff.db"), write=True) as db:
        (line,) = save(1, index=2, ghost_s=600)
        assert line.startswith("n1 GPU 2, job 1: a process that ended before the job")
        assert save(2, index=3) == [line]
        assert save(3, index=2) == []
