"""The code-interpreter-v1 template, through both of E2B's SDKs for it."""

import asyncio

import pytest
from e2b import TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox
from harness import REPOSITORY
from harness.e2b import as_client_of, run_javascript

ROOT = REPOSITORY / "build/interpreter-root.tar"
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def server(e2b_server):
    if not ROOT.exists():
        pytest.skip("tools/test has not made build/interpreter-root.tar")
    made = e2b_server
    made.berth("template", "import", "packages", ROOT)
    folder = REPOSITORY / "templates/code-interpreter-v1"
    made.berth(
        "template", "build", folder.name, folder, "--build-arg", "BASE=packages", timeout=600
    )
    return made


@pytest.fixture(autouse=True)
def environment(tidy, monkeypatch):
    with as_client_of(tidy, monkeypatch):
        yield


def test_javascript():
    run_javascript("interpreter")


def test_state_errors_tables_and_charts():
    box = Sandbox.create(envs={"LASTING": "a"})
    box.run_code("import os, pandas, matplotlib.pyplot as p; x = 20")
    assert box.run_code("x + 22").text == "42"
    show = "print(os.environ['LASTING'], os.environ.get('ONCE'))"
    assert "".join(box.run_code(show, envs={"ONCE": "b"}).logs.stdout) == "a b\n"
    assert "".join(box.run_code(show).logs.stdout) == "a None\n"
    error = box.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "".join(box.run_code("echo $LASTING", language="bash").logs.stdout) == "a\n"

    (table,) = box.run_code("pandas.DataFrame({'a': [1, None]})").results
    assert table.data == {"a": [1, None]} and "<table" in table.html
    (plot,) = box.run_code("p.bar(['u', 'v'], [3, 4]); p.ylabel('Time (s)'); p.show()").results
    assert plot.png.startswith("iVBOR") and plot.chart.y_unit == "s"
    assert [(bar.label, bar.value) for bar in plot.chart.elements] == [("u", 3), ("v", 4)]

    with pytest.raises(TimeoutException):
        box.run_code("while True: pass", timeout=2)
    assert box.run_code("x").text == "20"


def test_a_failed_script_small_numbers_a_box_plot_and_dates():
    box = Sandbox.create()
    failed = box.run_code("echo so far; exit 3", language="bash")
    assert ("".join(failed.logs.stdout), failed.error and failed.error.value) == ("so far\n", "3")

    numbers = [0.1 + 0.2, 1.23456789e-12]
    columns = {"a": numbers, "b": [numbers, {"x": numbers[1]}]}
    (table,) = box.run_code(f"import pandas; pandas.DataFrame({columns})").results
    assert table.data == columns

    box.run_code("import datetime, matplotlib.pyplot as p")
    (plot,) = box.run_code("p.boxplot([1, 2, 3, 4, 50]); p.show()").results
    (drawn,) = plot.chart.elements
    assert (drawn.min, drawn.first_quartile, drawn.median, drawn.third_quartile) == (1, 2, 3, 4)
    assert (drawn.max, drawn.outliers) == (4, [50])
    days = "[datetime.date(2030, 1, day) for day in (1, 2)]"
    (plot,) = box.run_code(f"p.plot({days}, [5, 6]); p.show()").results
    assert plot.chart.x_scale == "datetime"
    assert [(x[:10], y) for x, y in plot.chart.elements[0].points] == [
        ("2030-01-01", 5),
        ("2030-01-02", 6),
    ]
    series = "import pandas; pandas.Series([5, 6], pandas.date_range('2030-01-01', periods=2))"
    (plot,) = box.run_code(f"{series}.plot(); p.show()").results
    assert [x[:10] for x, _ in plot.chart.elements[0].points] == ["2030-01-01", "2030-01-02"]


def test_async_contexts_and_fresh_randomness():
    async def main():
        boxes = [await AsyncSandbox.create() for _ in range(2)]
        draw = "import numpy; numpy.random.rand()"
        assert len({(await box.run_code(draw)).text for box in boxes}) == 2
        context = await boxes[0].create_code_context(cwd="/tmp")
        assert (await boxes[0].run_code("numpy", context=context)).error.name == "NameError"
        await boxes[0].run_code("kept = 1", context=context)
        await boxes[0].restart_code_context(context)
        assert (await boxes[0].run_code("kept", context=context)).error.name == "NameError"
        await boxes[0].remove_code_context(context)
        assert context.id not in [each.id for each in await boxes[0].list_code_contexts()]

    asyncio.run(main())
