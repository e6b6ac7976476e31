from tests.gpueff.admin.setup.test_stubs import JOB, with_python


def test_a_slow_summary_has_until_the_hooks_deadline(machine):
    (machine.prefix / "local/n1/jobs/7").mkdir(parents=True)
    for deadline_s, sleep_s, shown in ((60, 2, "late\n"), (2, 30, "")):
        machine.configure(f"[hooks]\ndeadline_s = {deadline_s}")
        machine.setup()
        with_python(machine, machine.program("python", f"sleep {sleep_s}; echo late"))
        assert machine.hook("task-epilog", "--spank", **JOB).stderr == shown
