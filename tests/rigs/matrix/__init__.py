"""The lab's tests on other Slurm releases, and checks in a guest with systemd and cgroups."""
