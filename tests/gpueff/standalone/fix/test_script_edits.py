"""What `gpueff fix` makes of a script's text."""

import os
import random
import subprocess

import pytest

from gpueff.advice.findings import Verdict
from gpueff.advice.request import Gres, RequestChange
from gpueff.base.errors import GpueffError
from gpueff.inventory.eligibility import places
from gpueff.inventory.hardware import Hardware
from gpueff.inventory.model import GpuType, Inventory, Offer
from gpueff.model.history import GivenAdvice, Request
from gpueff.model.job import Job
from gpueff.model.limits import Partition
from gpueff.settings.load import settings_from
from gpueff.standalone.fix.advice import Advice
from gpueff.standalone.fix.draft import Draft
from gpueff.standalone.fix.files import as_bytes, read_script, unified_diff, write_script
from gpueff.standalone.fix.flow import edit
from gpueff.standalone.fix.header import read_header
from gpueff.standalone.fix.overrides import check_overrides
from gpueff.standalone.fix.target import target_of
from tests.rigs.builders import make_run


def gpu_type(gres, nodes, partition, *features):
    offer = Offer(partition, [], list(features), 4, 32, 256000)
    return GpuType(gres, Hardware(), nodes, offers=[offer])


SITE = Inventory(
    types=[gpu_type("a100", "n1,n2", "gpu", "a100", "ib"), gpu_type("1g", "m1", "mig", "ib")],
    partitions={"gpu": Partition(), "mig": Partition()},
)


def target(gpus, **change):
    old = Request("gpu", "a100", gpus, nodes=1)
    return target_of([RequestChange(**change)], old, places(SITE)[0], SITE)


SLICE = target(1, partition="mig", gres=Gres("1g"))
ONE_OF_FOUR = target(4, gres=Gres("a100"), ram_mib=8192)
TWO_OF_FOUR = target(4, gres=Gres("a100", 2))
TOP = "#!/bin/bash\n"
DONE = "#SBATCH -p mig --gres=gpu:1g:1\n"


def drafted(text, goal=SLICE):
    draft = Draft(text)
    edit(draft, read_header(draft), goal)
    return draft


def fixed(text, goal=SLICE):
    draft = drafted(text, goal)
    assert draft.obstacles == []
    assert drafted(draft.result(), goal).result() == draft.result()
    return draft.result()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("-pgpu\t--gres gpu:a100:1 # --gpus=2", "-pmig\t--gres gpu:1g:1 # --gpus=2"),
        ("--part='gpu' --gres=\"gpu:1\"#x", "--part='mig' --gres=\"gpu:1g:1\"#x"),
        ("-p gpu -G 1 -w n[1-2] -C a100  # why", "-p mig --gres=gpu:1g:1  # why"),
        ("-p gpu -vG1 -C 'a100&ib'", "-p mig -v --gres=gpu:1g:1 -C 'ib'"),
        ("-p gpu --gres=tmp:9G,gpu:a100,x:1", "-p mig --gres=tmp:9G,gpu:1g:1,x:1"),
        ("-p gpu --gres=tmp:9G --gpus-per-node=1", "-p mig --gres=tmp:9G,gpu:1g:1"),
        ("-J '-G 1 #' -p\n#SBATCH gpu -G1", "-J '-G 1 #' -p\n#SBATCH mig --gres=gpu:1g:1"),
        ("-p a -p gpu -G1\n#SBATCH -w n1\n##SBATCH -G2", "-p mig --gres=gpu:1g:1\n##SBATCH -G2"),
        ("-G1\n#SBATCH -w n1 # fast", "--gres=gpu:1g:1\n# fast\n#SBATCH --partition=mig"),
        (
            "-p gpu --tres-per-task=cpu=2,gres/gpu:1",
            "-p mig --tres-per-task=cpu=2\n#SBATCH --gres=gpu:1g:1",
        ),
    ],
)
def test_directives_change_in_their_own_spelling(old, new):
    assert fixed(f"{TOP}#SBATCH {old}\nwork\n") == f"{TOP}#SBATCH {new}\nwork\n"


def test_lines_that_sbatch_ignores_stay_and_are_named():
    rest = "  #SBATCH -G 2\nset -e\n#SBATCH --gres=gpu:a100:4\nwork"
    assert fixed(f"{TOP}#SBATCH -p gpu --gres=gpu:1\n{rest}") == TOP + DONE + rest
    assert [each.line for each in drafted(TOP + DONE + rest).remarks] == [3, 5]


def test_fewer_gpus_keep_their_nodes_and_lose_what_came_with_each_gpu():
    old = "#SBATCH -w n1 -C a100 --gpus-per-task=1 -n4 --mem-per-gpu=2G --gpu-bind=map_gpu:3,2\n"
    new = "#SBATCH -w n1 -C a100 --gres=gpu:a100:1 -n4 --mem=8G\n"
    steps = "srun --gpus-per-task=1 --mem-per-gpu=2G a\nsrun -G 4 --mem=64G b\nsrun --mem=1G c\n"
    mended = "srun a\nsrun -G 1 --mem=8G b\nsrun --mem=1G c\n"
    assert fixed(TOP + old + steps, ONE_OF_FOUR) == TOP + new + mended


def test_tasks_keep_their_own_gpus_on_another_type():
    goal = target(2, gres=Gres("h100", 2))
    new = fixed(f"{TOP}#SBATCH -n2 --gpus-per-task=a100:1\n", goal)
    assert new == f"{TOP}#SBATCH -n2 --gres=gpu:h100:2\n#SBATCH --gpu-bind=per_task:1\n"


@pytest.mark.parametrize(
    "line",
    [
        "srun --gres=gpu:TYPE:1 python t.py --gpus a100:4",
        "cd x && time /usr/bin/srun -l -n 1 \\\n  -G TYPE:1 \\\n  work",
        'if A=1 srun 2>err --gres "gpu:TYPE:$SLURM_GPUS_ON_NODE" w; then :; fi',
        'x="$(srun --gpus-per-task=TYPE:1 w)"; y=`srun --gres=gpu:TYPE:1 w`',
        "srun --container-image i --tres-per-task=gres/gpu:TYPE=1 w",
        'OPTS="-l"\nsrun $OPTS --gres=gpu:TYPE:1 w',
        "cat <<-'E' >n\n\tit's\n\tE\necho $((1<<2)) ${#x}\nsrun --gres=gpu:TYPE:1 w &",
        "# srun --gres=gpu:a100:1\necho srun --gres=gpu:a100:1 'srun -G a100:1 w'",
        "cat >notes <<E\nsrun --gres=gpu:a100:1 w\nE",
        'srun --gres=none a; srun --gres=gpu:1 $PYTHON -G 4; srun "$@"',
    ],
)
def test_only_sruns_own_options_are_mended(line):
    assert fixed(TOP + DONE + line.replace("TYPE", "a100")) == TOP + DONE + line.replace(
        "TYPE", "1g"
    )


def test_a_continued_line_goes_with_its_option():
    assert fixed(f"{TOP}{DONE}srun \\\n  -w n1 \\\n  -C a100 w\n") == f"{TOP}{DONE}srun \\\n  w\n"


@pytest.mark.parametrize(
    ("text", "goal"),
    [
        ("#SBATCH --gres=gpu:$N", SLICE),
        ("#SBATCH -p {{queue}}", SLICE),
        ("#SBATCH -J 'open", SLICE),
        ("#SBATCH hetjob", SLICE),
        ("#SBATCH -C nvme", SLICE),
        ("#SBATCH -x m1", SLICE),
        ("#PBS -q gpu", SLICE),
        ("srun --gres=$GRES w", SLICE),
        ("srun $SRUN_ARGS w", SLICE),
        ('O="-l --gres=gpu:a100:1"\nsrun $O w', SLICE),
        ('O=(-l\n--gres=gpu:a100:1)\nsrun "${O[@]}" w', SLICE),
        ('RUN="srun -G a100:1"\n$RUN w', SLICE),
        ("bash -c 'srun -G a100:1 w'", SLICE),
        ("retry srun -G a100:1 w", SLICE),
        ("w --gpus $SLURM_GPUS", SLICE),
        ("srun torchrun --nproc_per_node=4 t.py", ONE_OF_FOUR),
        ("export CUDA_VISIBLE_DEVICES=2", ONE_OF_FOUR),
        ("#SBATCH -n4 --gpus-per-task=1", TWO_OF_FOUR),
    ],
)
def test_what_cannot_be_changed_safely_is_named_with_its_line(text, goal):
    assert [each.line for each in drafted(f"{TOP}#SBATCH -G1\n{text}\n", goal).obstacles] == [3]


def test_an_srun_with_more_tasks_than_remain_is_named():
    draft = drafted(f"{TOP}#SBATCH -G4 --ntasks-per-gpu=1\nsrun -n4 w\n", ONE_OF_FOUR)
    assert [each.line for each in draft.obstacles] == [3]


def test_withdrawn_advice_gives_the_way_back():
    before, after = Request("gpu", "a100", 1, nodes=1), Request("mig", "1g", 1)
    hurt = GivenAdvice(0, "7", ["too-large"], [], before, after, gpu="a slice")
    run = make_run(partition="mig", gpu_types={"1g": 1}, nodes=["m1"])
    goal = Advice(Verdict(withdrawn=hurt), run, SITE).target(settings_from({}))
    old = f"{TOP}#SBATCH -p gpu --gres=gpu:a100:1\nsrun -G a100:1 w\n"
    assert fixed(fixed(old), goal) == old


@pytest.mark.parametrize(
    ("typed", "environment", "named"),
    [
        (["gpus", "job-name", "time"], {}, ["--gpus"]),
        (["partition"], {"SBATCH_GRES": "gpu:1"}, ["--partition", "SBATCH_GRES"]),
        (["account"], {"SBATCH_PARTITION": "mig", "SBATCH_CONSTRAINT": "ib"}, []),
    ],
)
def test_what_overrules_the_script_is_named(typed, environment, named):
    draft, job = Draft(TOP), Job("lab", "7", 7, partition="gpu", command_line_options=typed)
    check_overrides(draft, read_header(draft), SLICE, job, environment)
    assert all(name in each.text for name, each in zip(named, draft.obstacles, strict=True))


def test_commands_nested_past_the_limit_are_refused():
    def nested(depth):
        return TOP + DONE + "x $(" * depth + "srun --gres=gpu:a100:1 y" + ")" * depth + "\n"

    assert "a100" not in fixed(nested(50))
    with pytest.raises(GpueffError, match="more than 50 deep"):
        drafted(nested(51))


def test_any_text_is_read_without_an_error():
    pieces = [
        *"\"'\\`#()$ \n\n\t;&<-=",
        "#SBATCH ",
        "srun ",
        "-G",
        "--gres=",
        "gpu:a100",
        "<<",
        "$(",
    ]
    rng = random.Random(1)
    for _ in range(1500):
        draft = drafted(TOP + "".join(rng.choices(pieces, k=25)), ONE_OF_FOUR)
        assert draft.obstacles or "\0" not in draft.result()
        assert draft.obstacles or "--mem=8G" in draft.result()


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"#!/bin/sh\r\n", "DOS"), (b"\xef\xbb\xbf#!/bin/sh\n", "byte order"), (b"", "#!")],
)
def test_a_file_that_sbatch_refuses_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "s").write_bytes(content)
    with pytest.raises(GpueffError, match=cause):
        read_script(str(tmp_path / "s"))


def test_patch_and_writing_give_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = b"#!/bin/sh\n# caf\xe9 \x0c \r.\n#SBATCH -p gpu -G1\nsrun -G a100:1 w"
    for name in ("my job.sh", "real.sh"):
        (tmp_path / name).write_bytes(content)
    os.chmod("real.sh", 0o750)
    os.symlink("real.sh", "link.sh")
    old = read_script("link.sh")
    new = fixed(old)
    diff = as_bytes(unified_diff("my job.sh", old, new))
    subprocess.run(["patch", "-s", "-p0"], input=diff, check=True)
    write_script("link.sh", old, new)
    expected = content.replace(b"gpu -G1", b"mig --gres=gpu:1g:1").replace(b"a100", b"1g")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [expected] * 3
    assert os.path.islink("link.sh")
    assert os.stat("real.sh").st_mode & 0o7777 == 0o750
    with pytest.raises(GpueffError, match="just been changed"):
        write_script("link.sh", old, TOP)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [expected] * 3
