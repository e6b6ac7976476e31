import random

import pytest

from gpueff.slurm.sbatch_options import SBATCH, SRUN, Option, parse_options


@pytest.mark.parametrize(
    ("line", "expected", "rest"),
    [
        ("-p gpu -G1 --mem 4G x.sh", [("partition", "gpu"), ("gpus", "1"), ("mem", "4G")], "x.sh"),
        ("--part=gpu --job x x.sh -G1", [("partition", "gpu"), ("job-name", "x")], "x.sh -G1"),
        ("--exclusive x.sh", [("exclusive", None)], "x.sh"),
        ("--nice=5 -koff -k x.sh", [("nice", "5"), ("no-kill", "off"), ("no-kill", None)], "x.sh"),
        ("--gpus-per=1 --site-option -Y x.sh", [(None, "1"), (None, None), (None, None)], "x.sh"),
        ("--tasks-per-node=2 -- -x.sh", [("ntasks-per-node", "2")], "-x.sh"),
        ("-N1 : -N2 x.sh", [("nodes", "1")], ": -N2 x.sh"),
        ("-J", [("job-name", None)], ""),
    ],
)
def test_words_are_read_as_getopt_reads_them(line, expected, rest):
    options, end = parse_options(line.split())
    assert [(each.name, each.value) for each in options] == expected
    assert line.split()[end:] == rest.split()


def test_letters_in_one_word_keep_their_places():
    assert parse_options(["-vHN", "2"])[0] == [
        Option("verbose", None, 0, 0),
        Option("hold", None, 0, 0, 2),
        Option("nodes", "2", 0, 1, 3),
    ]


def test_a_letter_can_mean_another_thing_to_srun():
    assert [parse_options(["-W", "5", "x"], table)[1] for table in (SBATCH, SRUN)] == [1, 2]


@pytest.mark.parametrize("table", [SBATCH, SRUN])
def test_every_spelling_of_an_option_gives_its_value(table):
    rng = random.Random(1)
    for dashes, specs in (("--", table.long), ("-", table.short)):
        for typed, spec in specs.items():
            value = rng.choice(["1", "-x", "a=b", ":"]) if spec.takes_value else None
            attached = ("=" if dashes == "--" else "") + value if value else ""
            spellings = [[dashes + typed + attached]]
            spellings += [[dashes + typed, value]] if spec.needs_value else []
            for words in spellings:
                (option,), end = parse_options([*words, "x.sh"], table)
                assert (option.name, option.value, end) == (spec.name, value, len(words))
