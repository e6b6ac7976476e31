"""Each form of log gives the same figures."""

import io
from datetime import datetime, timezone

import pytest

from gpueff.standalone.log.lines import MAX_LINE_CHARS
from gpueff.standalone.log.samples import MAX_GPUS, LogError
from tests.gpueff.standalone.log.writers import (
    HEADERS,
    NAME,
    OLD_TABLE,
    START,
    WITHOUT_INDEX,
    dmon,
    figures,
    joined,
    query_csv,
    read,
    rows,
    smi_time,
    steady,
    tables,
)

# Ten minutes across midnight: the first GPU works for a quarter of them.
POLLS = steady(31, (80, 14517), (10, 500)) + steady(90, (0, 1094), (10, 600), start_s=155)
EXPECTED = [(20.0, 14517), (10.0, 600)]
CSV = query_csv(POLLS)
COLUMNS = [header.split()[0] for header in HEADERS.values()]


def resaved(separator, change=str, **options):
    return joined([[change(cell) for cell in row] for row in rows(POLLS, **options)], separator)


def with_decimal_comma(cell):
    return cell.replace(".", ",") if cell[0].isdigit() else cell


def grouped(mark):
    return lambda cell: f'"{int(cell):,}"'.replace(",", mark) if cell.isdigit() else cell


def dated_by_the_shell():
    columns = ["index", "util", "used"]
    return "".join(
        f"{rows([poll], stamp=datetime.ctime)[1][0]}\n{query_csv([poll], columns=columns)}"
        for poll in POLLS
    )


FORMS = {
    "csv": CSV,
    "no units": query_csv(POLLS, units=False),
    "reversed columns": query_csv(POLLS, columns=list(HEADERS)[::-1]),
    "no index": query_csv(POLLS, columns=WITHOUT_INDEX),
    "header at each poll": "".join(query_csv([poll]) for poll in POLLS),
    "columns change": query_csv(POLLS[:50]) + query_csv(POLLS[50:], columns=list(HEADERS)[::-1]),
    "dated by the shell": dated_by_the_shell(),
    "sorted by GPU": joined([rows(POLLS)[0], *sorted(rows(POLLS)[1:], key=lambda row: row[1])]),
    "after one table": tables(steady(1, (100, 70000))) + CSV,
    "between tables": tables(steady(3, (0, 0))) + CSV + tables(steady(1, (0, 0), start_s=700)),
    "no final line break": CSV.rstrip(),
    "cut in a time": CSV + "2026/03/18 00:0",
    "cut in a row": CSV + f"2026/03/18 00:08:26.195, 0, {NAME}, 9",
    "cut in the last cell": CSV + f"2026/03/18 00:08:26.195, 0, {NAME}, 99 %, 1 %, 9 MiB, 9 MiB, 1",
    "semicolons": resaved(";", with_decimal_comma),
    "semicolons, no units": resaved(";", with_decimal_comma, units=False),
    "tabs": resaved("\t"),
    "quotes": resaved(",", lambda cell: f'"{with_decimal_comma(cell)}"'),
    "percent format": resaved(",", lambda cell: cell.replace(" %", ".00%")),
    "thousands by comma": resaved(",", grouped(","), units=False),
    "thousands by dot": resaved(";", grouped("."), units=False),
    "thousands by space": resaved(";", grouped("\u202f"), units=False),
    "each line one cell": "".join(f'"{line}";;\n' for line in CSV.splitlines()),
    "exponents": CSV.replace("14517 MiB", "1.4517E+04"),
    "capitals": CSV.upper(),
    "title rows": "sep=,\nGPU utilization, run 7\nExported,2026-03-18 09:00\n,,,\n" + CSV,
    "empty rows": CSV.replace("\n", ",,\r\n,,,,,,,,,\r\n\r\n"),
    "dmon with date and time": dmon(POLLS, "DT"),
    "dmon with time": dmon(POLLS, "T"),
    "dmon in cells": "".join(
        ";".join(line.split()) + "\n" for line in dmon(POLLS, "DT").split("\n")
    ),
    "tables": tables(POLLS),
    "tables after one query": query_csv(POLLS[:1], columns=["name", "used"]) + tables(POLLS),
    "old tables": tables(POLLS, OLD_TABLE),
    "tables in quotes": "".join(f'"{line}",,\n' for line in tables(POLLS).splitlines()),
    "tables among output": tables(POLLS).replace("+\n\n", "+\nepoch 3 | 12:00 | loss 0.1 |\n"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_figures(form):
    run, _ = read(FORMS[form])
    assert figures(run) == EXPECTED
    assert run.job.elapsed_s == 600
    assert run.figures.coverage_pct == pytest.approx(100)


def spelt(form):
    return lambda moment: moment.strftime(form)


def spreadsheet_days(moment):
    return f"{(moment - datetime(1899, 12, 30)).total_seconds() / 86400:.10f}"


DATED = {
    "nvidia-smi": smi_time,
    "iso": datetime.isoformat,
    "iso with zone": lambda moment: moment.astimezone().isoformat(),
    "iso in UTC": lambda moment: f"{moment.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}",
    "epoch": lambda moment: str(int(moment.timestamp())),
    "epoch with fraction": lambda moment: f"{moment.timestamp():.3f}",
    "epoch milliseconds": lambda moment: str(int(moment.timestamp() * 1e3)),
    "epoch nanoseconds": lambda moment: str(int(moment.timestamp() * 1e9)),
    "epoch in groups": lambda moment: f"{int(moment.timestamp()):,}",
    "date": datetime.ctime,
    "compact": spelt("%Y%m%d_%H%M%S"),
    "american": spelt("%-m/%-d/%Y %-I:%M:%S %p"),
    "american short": spelt("%-m/%-d/%y %-H:%M"),
    "british": spelt("%d/%m/%Y %H:%M:%S"),
    "german": spelt("%d.%m.%Y %H:%M"),
    "month in words": spelt("%B %-d, %Y %H:%M:%S"),
    "month between dashes": spelt("%d-%b-%y %H:%M:%S"),
    "spreadsheet days": spreadsheet_days,
}
UNDATED = {
    "time of day": spelt("%H:%M:%S"),
    "excel's minutes": lambda moment: moment.strftime("%M:%S.%f")[:7],
    "seconds since the start": lambda moment: f"{(moment - START).total_seconds():.1f}",
}


@pytest.mark.parametrize("columns", [HEADERS, WITHOUT_INDEX], ids=["index", "no index"])
@pytest.mark.parametrize("spelling", DATED | UNDATED)
def test_every_spelling_of_time_gives_the_same_figures(spelling, columns):
    run, _ = read(resaved(";", stamp=(DATED | UNDATED)[spelling], columns=columns))
    assert figures(run) == EXPECTED
    assert run.job.elapsed_s == 600
    assert run.job.start == (pytest.approx(START.timestamp(), abs=60) if spelling in DATED else 0)


def test_the_device_and_its_power_are_read():
    for text in (tables(POLLS), CSV):
        gpu = read(text)[0].gpus[1]
        assert (gpu.device.name, gpu.device.index, gpu.device.mem_total_mib) == (NAME, 1, 81920)
        assert gpu.usage.energy_wh == pytest.approx(20, abs=0.1)
    assert read(tables(POLLS))[0].gpus[0].device.power_limit_w == 400


def test_a_name_cut_short_is_not_taken_for_another_model():
    old = tables(POLLS, OLD_TABLE)
    assert read(old)[0].figures.gpu_name == "NVIDIA A100"
    assert read(old.replace("A100-SXM...", "RTX A40..."))[0].figures.gpu_name is None


def test_dmon_without_times_polls_each_second_and_its_mem_is_not_memory():
    run, notes = read(dmon(POLLS, old=True))
    assert figures(run) == [(20.0, None), (10.0, None)]
    assert run.job.elapsed_s == 120
    assert "1 s apart" in notes[0]
    assert read(dmon(POLLS, "D"), interval_s=5)[0].job.elapsed_s == 600
    assert read(dmon(POLLS, "D"))[0].job.elapsed_s == 120


def test_a_transcode_is_work():
    run, _ = read("# gpu sm enc dec\n" + "0 0 40 0\n" * 11)
    assert (run.gpus[0].record.video_busy_s, run.gpus[0].usage.idle_tail_s) == (10, 0)


@pytest.mark.parametrize("separator", [", ", ";", "\t"])
def test_columns_name_a_file_without_a_header(separator):
    text = "Run 7\n" + joined(rows(POLLS)[1:], separator)
    assert figures(read(text, columns=COLUMNS)[0]) == EXPECTED
    with pytest.raises(LogError, match="8 columns of line 2 with --columns"):
        read(text)
    with pytest.raises(LogError, match="line 2 has 8 columns, but --columns names 7"):
        read(text, columns=COLUMNS[:7])
    with pytest.raises(LogError, match="units in line 2"):
        read(text, columns=COLUMNS[::-1])


@pytest.mark.parametrize("missing", ["[N/A]", "[Not Supported]", "", "#N/A", "4294967295 %"])
def test_a_missing_value_is_uncovered_and_not_zero(missing):
    run, _ = read(CSV.replace(", 0 %", f", {missing}"))
    assert figures(run)[0] == (80.0, 14517)
    assert run.gpus[0].usage.covered_s == 150


def test_a_mig_card_has_memory_but_no_utilization():
    run, _ = read(tables(steady(9, (0, 38))).replace("  0%      D", "N/A      D"))
    assert (run.figures.util_pct, run.figures.mem_peak_mib) == (None, 38)
    assert run.figures.not_measured == "the log has no readings of it"


def test_other_units_and_names_are_converted():
    run, _ = read("Time;GPU Util (%);mem_used_gib;Memory Free (GiB)\n0;5;1,5;2,5\n9;5;1;3\n")
    assert (figures(run), run.figures.mem_total_mib) == ([(5.0, 1536)], 4096)


def test_hosts_are_kept_apart():
    lines = (f"{at},n{host},0,{host}0\n" for at in range(9) for host in (1, 2))
    run, _ = read("time,hostname,index,utilization.gpu\n" + "".join(lines))
    assert [(gpu.node, gpu.usage.util_pct) for gpu in run.gpus] == [("n1", 10), ("n2", 20)]


def test_chosen_gpus_alone_count():
    assert figures(read(CSV, only=["1"])[0]) == EXPECTED[1:]
    with pytest.raises(LogError, match="no GPU 2"):
        read(CSV, only=["1", "2"])


def test_rows_above_the_first_header_are_told():
    assert "left out 40 rows from line 2 on" in read(dmon(POLLS, "DT").split("\n", 1)[1])[1][0]


def test_rows_that_give_way_to_tables_are_told():
    _, notes = read(FORMS["tables after one query"])
    assert notes == ["read the tables, and left out the rows from line 2 on"]


@pytest.mark.parametrize("write", [query_csv, tables])
def test_a_log_goes_on_after_its_kind_is_decided(write):
    run, notes = read(write(steady(1101, (30, 9))))
    assert (figures(run), run.job.elapsed_s, notes) == ([(30, 9)], 5500, [])


def test_gpus_come_in_the_order_of_their_indexes():
    header, _, *others = CSV.splitlines(keepends=True)
    assert [gpu.device.index for gpu in read(header + "".join(others))[0].gpus] == [0, 1]


def test_skipped_lines_are_told():
    lines = CSV.splitlines(keepends=True)
    lines[9:9] = ["epoch 1 done\n", "2026/03/17 23:5" + lines[9]]
    run, notes = read("".join(lines))
    assert figures(run) == EXPECTED
    assert notes == ["skipped line 10 and 1 more: not a whole reading"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no readings of"),
        ("Dear diary\n", "no readings of"),
        (query_csv([]), "it has no readings"),
        (query_csv([]) + "1, 2\n", "line 2 does not match its header"),
        (query_csv(POLLS[:1]), "needs two polls"),
        (query_csv(POLLS, columns=["index", "util"]), "no times: .* --interval"),
        (resaved(";", stamp=spelt("%Y-%m-%d")), "'2026-03-17' is not a time of day"),
        (resaved(";", stamp=lambda _: "1,76419E+09"), "line 2: a spreadsheet has rounded"),
        (query_csv(POLLS[::-1]), "sort the rows by time"),
        ("time,utilization.gpu\n0,0.5\n1,1\n2,0.25\n", "from 0 to 1"),
        ("# gpu pid type sm mem\n0 1234 C 50 10\n", "no readings of"),
        (CSV + "x" * (MAX_LINE_CHARS + 1), "line 244 is longer than 65,536"),
        (query_csv(steady(2, *[(0, 0)] * (MAX_GPUS + 1))), "more than 256 GPUs"),
        ("time,index,util\n" + "5,0,5\n" * 10_001, "bear the same time"),
        (io.TextIOWrapper(io.BytesIO(CSV.encode("utf-16")), "utf-8", "replace").read(), "UTF-8"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_names_its_cause(text, message):
    with pytest.raises(LogError, match=message):
        read(text)
