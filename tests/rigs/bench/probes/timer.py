"""Times the commands on its input. It stays small: a child's peak memory starts at its parent's."""

import json
import os
import sys
import time


def run(argv, variables):
    with open(os.memfd_create("output"), "rb") as output:
        redirections = [(os.POSIX_SPAWN_DUP2, output.fileno(), target) for target in (1, 2)]
        environment = os.environ | variables
        began_s = time.perf_counter()
        pid = os.posix_spawnp(argv[0], argv, environment, file_actions=redirections)
        _, status, usage = os.wait4(pid, 0)
        wall_s = time.perf_counter() - began_s
        text = os.pread(output.fileno(), 4096, 0).decode(errors="replace")
    if status:
        sys.exit(f"{' '.join(argv)} failed:\n{text}")
    return wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, text


def main():
    steps, rounds = json.load(sys.stdin)
    runs = {name: [] for name, _, _ in steps}
    for _ in range(rounds):
        for name, argv, variables in steps:
            runs[name].append(run(argv, variables))
    json.dump(runs, sys.stdout)


if __name__ == "__main__":
    main()
