import re

from gpueff.cli.main import COMMANDS, parser_for


def test_help_lists_each_command_once_under_those_who_need_it():
    groups = re.findall(r"^for (.*):\n((?:  gpueff .*\n)+)", parser_for(None).format_help(), re.M)
    listed = {readers: re.findall(r"^  gpueff (\w+)", lines, re.M) for readers, lines in groups}
    assert sorted(name for names in listed.values() for name in names) == sorted(COMMANDS)
    assert "fix" in listed["users"]
    assert "report" in listed["group leaders and admins"]
    assert "setup" in listed["admins"]
