from gpueff.slurm.allocation import parse_held, positions_in

LISTING = """\
JobId=71 ArrayJobId=7 ArrayTaskId=1 JobName=train
     Nodes=g1 CPU_IDs=0 Mem=2048 GRES=gpu:t4:1(IDX:7)

JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=train
   JOB_GRES=gpu:rtx3090:2,gpu:t4:7
     Nodes=g[1-2] CPU_IDs=0-3,8 Mem=2048 GRES=gpu:rtx3090:1(IDX:0),gpu:t4:3(IDX:2-3,5),nic:1(IDX:9)
     Nodes=g3 CPU_IDs=0 Mem=2048 GRES=gpu:1(IDX:1),gpu:t4:0(IDX:)
"""


def test_the_positions_of_one_job_on_one_node():
    found = [positions_in(parse_held(LISTING, 7).get(node, [])) for node in ("g1", "g3", "g4")]
    assert found == [["0", "2", "3", "5"], ["1"], []]
    assert parse_held(LISTING, 8) == {}
