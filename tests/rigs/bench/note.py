"""What cli_filter.lua adds to the real sbatch, beside the same sbatch without the plugin."""

import shutil

from tests.rigs.bench.figures import Figure, number
from tests.rigs.bench.timing import time_in_turn
from tests.rigs.lab.site import a100_node
from tests.rigs.submission import wasteful_script

ROUNDS = 40


def measure(bench):
    with bench.lab(a100_node("n1")) as lab:
        script = wasteful_script(lab, "train.sh")
        with_filter = lab.conf_path("filtered.conf")
        with_filter.write_text(f"{lab.conf_path().read_text()}\nCliFilterPlugins=lua\n")
        shutil.copy(lab.prefix / "hooks" / "cli_filter.lua", lab.conf_path("cli_filter.lua"))
        gpu_job = ["sbatch", "--hold", script]
        assert "gpueff fix" in lab.run(gpu_job, "alice", env={"SLURM_CONF": with_filter}).stderr

        def added(what, command, limit_ms, rounds=ROUNDS):
            commands = {"bare": command, "filtered": (command, {"SLURM_CONF": with_filter})}
            timings = time_in_turn(commands, rounds, lab, user="alice")
            bare_ms, filtered_ms = (1000 * timings[name].best_s for name in commands)
            note = f"sbatch alone: {number(bare_ms)} ms"
            what = f"Note at submission: time added {what}"
            return Figure(what, filtered_ms - bare_ms, "ms", at_most=limit_ms, note=note)

        yield added("to a GPU job", gpu_job, 100)
        yield added("to a job without GPUs", ["sbatch", "--hold", "--gres=none", script], 5)
        with lab.remount(lab.shared, "hanging", "login"):
            yield added("if the shared directory hangs", gpu_job, 1000, rounds=3)
