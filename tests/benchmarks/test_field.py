"""The field benchmark runs on tiny problems, and its tables say what was measured."""

import dataclasses

import numpy as np
import pytest

from benchmarks.field import amgx, ours, problems, report
from benchmarks.field.__main__ import main
from benchmarks.field.runs import Failure, Run, median_run
from mattypes import solvers


def table_rows(text):
    """The cells of each row, by its first. A later table overwrites an earlier one's."""
    lines = [line[2:-2].split(" | ") for line in text.splitlines() if line.startswith("|")]
    return {first: rest for first, *rest in lines}


def test_a_whole_run(device, capsys, monkeypatch):
    monkeypatch.delenv(amgx.VARIABLE, raising=False)
    main(["poisson-2d", "--scale", "1e-4", "graph", "stokes", "--rounds", "1", "--device", device])
    text = capsys.readouterr().out
    rows = table_rows(text)
    poisson = dict(zip(rows["problem"], rows["poisson-2d"], strict=True))
    assert poisson["rows"] == "400"
    assert 1 <= int(poisson["iterations"]) < 40
    assert 1 <= float(poisson["complexity"]) < 4
    assert bool(poisson["peak over CSR"]) == bool(poisson["multigrid's own"]) == (device == "cuda")
    assert 10 < int(rows["network, CG with Jacobi"][3]) < 200
    assert "On network, multigrid takes" in text
    assert rows["stokes"][1].startswith("FAILED: ")
    assert (rows["scalar"][0], rows["indefinite"][0]) == ("1 of 1", "0 of 1")
    assert text.count("AmgX") == 1


def test_a_wrong_solution_is_a_failure_whatever_the_solver_says(monkeypatch):
    def careless(*arguments, **keywords):
        result = cg(*arguments, **keywords)
        return dataclasses.replace(result, x=1.001 * result.x)

    cg = solvers.cg
    monkeypatch.setattr(solvers, "cg", careless)
    system = problems.make("poisson-2d", 1e-5, "cpu")
    failure = ours.OurSolvers(system, np.ones(36), "cpu").multigrid(rounds=1)
    assert failure.reason.startswith("residual 1.0e-03 after")


def test_the_median_leaves_out_the_warm_up():
    runs = iter([Run(9, 9, 9), Run(1, 6, 5), Run(3, 4, 5), Run(2, 8, 5)])
    assert median_run(lambda: next(runs), rounds=3) == Run(2, 6, 5)


def test_speedups_are_over_the_best_setting_and_count_our_failures(capsys):
    solved, failed = (
        ours.Multigrid(Run(0.008, 0.002, 7, 0.002, 0.001), 1.5, 4.0, 3.5),
        Failure("no"),
    )

    def row(name, result, *seconds):
        runs = [Run(each / 2, each / 2, 9) if each else failed for each in seconds]
        return report.Row(
            name, 1, result, dict(zip(("classical", "aggressive"), runs, strict=True))
        )

    results = [
        row("poisson-3d", solved, 0.05, 0.02),
        row("rotated", solved, 0.08, None),
        row("plate", solved, None, None),
        row("vortex-2d", failed, 0.01, 0.01),
        row("vortex-3d", solved, 0.03, 0.03),
    ]
    for result in results:
        report.print_result(result, with_amgx=True)
    rows = table_rows(capsys.readouterr().out)
    assert rows["poisson-3d"][4:6] == ["2.0 (0.25)", "1.0 (0.12)"]
    assert rows["poisson-3d"][-2:] == ["aggressive 10.0 + 10.0 (9)", "2.00"]
    assert rows["plate"][-2:] == ["FAILED", ""]
    assert len({len(cells) for cells in rows.values()}) == 1
    report.print_summary(results, with_amgx=True)
    rows = table_rows(capsys.readouterr().out)
    assert rows["rotated"] == ["40.0 + 40.0 (9)", "FAILED: no"]
    assert rows["scalar"] == ["2 of 2", "10.0", "0.25", "0.25", "2 of 2", "4.00", "2.00"]
    assert rows["elastic"][-3:] == ["0 of 1", "", ""]
    assert rows["flow"][-3:] == ["2 of 2", "0.00", "0.00"]


@pytest.mark.parametrize(
    ("arguments", "library", "message"),
    [
        (["poisson"], "", "unknown problem 'poisson'"),
        (["--scale", "0"], "", "must be positive"),
        (["--rounds", "0"], "", "must be positive"),
        (["plate"], "absent/libamgxsh.so", "AMGX_LIBRARY: "),
    ],
)
def test_bad_arguments(capsys, monkeypatch, arguments, library, message):
    monkeypatch.setenv(amgx.VARIABLE, library)
    with pytest.raises(SystemExit):
        main([*arguments, "--device", "cpu"])
    assert message in capsys.readouterr().err
