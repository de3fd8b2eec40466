"""The README's chart, which is drawn from the tables of docs/benchmarks.md."""

import pytest

pytest.importorskip("matplotlib")

from benchmarks import chart

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def test_the_chart_follows_the_tables():
    page = chart.PAGE.read_text()
    rows = chart.table_under(page, "Beside AmgX")
    old = f"| {rows[0]['AmgX']} | {rows[0]['speedup']} |"
    figure = chart.draw(page.replace(old, f"| {rows[0]['AmgX']} | 0.25 |"))
    solves, products, multigrid = (
        [[bar.get_width() for bar in series] for series in axes.containers] for axes in figure.axes
    )
    assert multigrid == [[0.25, *(float(row["speedup"]) for row in rows[1:])]]
    assert solves[0][0] == float(chart.table_under(page, "PETSc's own solvers")[0]["speedup"])
    first = chart.table_under(page, "Our types")[0]
    assert first["autocuda"].endswith(f"({products[0][0]:.2f})")
    assert first["autocuda, symmetric values"].endswith(f"({products[1][0]:.2f})")
    assert all(axes.get_xlim()[0] == 0 for axes in figure.axes)


def test_the_chart_names_a_missing_table():
    with pytest.raises(ValueError, match="Beside AmgX"):
        chart.draw(chart.PAGE.read_text().replace("### Beside AmgX", "### AmgX"))
