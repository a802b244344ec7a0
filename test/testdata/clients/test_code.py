import base64

import e2b
import pytest


@pytest.fixture
def box(sdk):
    return sdk.Interpreter.create(envs={"LASTING": "stays"})


def test_upload_a_csv_sum_it_draw_a_chart_and_download_it(box):
    box.files.write("sales.csv", "region,amount\nnorth,10\nsouth,20\nnorth,12\n")
    assert box.run_code("import pandas as pd\nsales = pd.read_csv('sales.csv')\nint(sales.amount.sum())").text == "42"
    frame = box.run_code("totals = sales.groupby('region', as_index=False).sum()\ntotals").results[0]
    assert frame.data == {"region": ["north", "south"], "amount": [22, 20]} and "<table" in frame.html
    drawing = "import matplotlib.pyplot as plt\nplt.bar(totals.region, totals.amount)\nplt.title('Sales')\nplt.ylabel('Amount (EUR)')\n"
    (drawn,) = box.run_code(drawing + "plt.savefig('chart.png')\nplt.show()").results
    assert base64.b64decode(drawn.png).startswith(b"\x89PNG") and not drawn.is_main_result
    assert (drawn.chart.title, drawn.chart.y_unit, [(bar.label, bar.value) for bar in drawn.chart.elements]) == ("Sales", "EUR", [("north", 22), ("south", 20)])
    assert box.files.read("chart.png", format="bytes").startswith(b"\x89PNG")

    def chart(code):
        execution = box.run_code(code + "\nplt.show()")
        assert execution.error is None
        return execution.results[0].chart

    large = box.run_code("pd.DataFrame({'a': range(2_000_000)})").results[0]
    assert large.html and not large.data
    assert chart("plt.figure()\ntotals.plot()").type == "line"
    assert chart("plt.plot([1, 2], [3, 4], label='up')").elements[0].points == [(1, 3), (2, 4)]
    assert chart("plt.plot(pd.date_range('2020-01-01', periods=2), [3, 4])").x_scale == "datetime"
    assert chart("plt.scatter([1], [2])").type == "scatter"
    assert [round(wedge.angle) for wedge in chart("plt.pie([1, 3], labels='a b'.split())").elements] == [90, 270]
    whiskers = chart("plt.boxplot([[1, 2, 3, 4, 50], [5, 6, 7]])").elements
    assert [(found.median, found.outliers) for found in whiskers] == [(3, [50]), (6, [])]
    assert [inner.type for inner in chart("_, (a, b) = plt.subplots(2)\na.plot([1, 2])\nb.barh(['x'], [1])").elements] == ["line", "bar"]


def test_output_results_and_errors(box):
    streamed = []
    execution = box.run_code("import os, sys\nprint('é😀')\nos.system('echo child')\nprint('err', file=sys.stderr)\n{'a': [1]}", on_stdout=streamed.append)
    assert ("".join(execution.logs.stdout), execution.logs.stderr, execution.results[0].json) == ("é😀\nchild\n", ["err\n"], {"a": [1]})
    assert "".join(message.line for message in streamed) == "é😀\nchild\n"
    assert (execution.execution_count, box.run_code("'text'").text, box.run_code("x = 1").results) == (1, "text", [])
    assert box.run_code("from IPython.display import Markdown\ndisplay(Markdown('*a*'))").results[0].markdown == "*a*"
    assert box.run_code("import asyncio\nawait asyncio.sleep(0, 5)").text == "5"
    error = box.run_code("def f():\n    1 / 0\nf()").error
    assert (error.name, error.value, "1 / 0" in error.traceback) == ("ZeroDivisionError", "division by zero", True)
    assert [box.run_code(code).error.name for code in ("def (", "input()")] == ["SyntaxError", "EOFError"]
    assert [box.run_code(code).error.name for code in ("%nothing", "raise ExceptionGroup('a', [OSError()])")] == ["UsageError", "ExceptionGroup"]
    assert len("".join(box.run_code("print('é' * 1_000_000)").logs.stdout)) == 1_000_001


def test_pip_installs_from_a_cell(box):
    assert box.run_code("import humanize").error.name == "ModuleNotFoundError"
    assert "Successfully installed humanize" in "".join(box.run_code("!pip install humanize").logs.stdout)
    assert box.run_code("import humanize\nhumanize.intcomma(1000)").text == "1,000"


@pytest.mark.parametrize(
    ("language", "keep", "show", "variable", "hang"),
    [
        ("python", "x = 7", "print(x)", "import os; print(os.environ.get('{}', ''))", "while True: pass"),
        ("javascript", "const x = await Promise.resolve(7)", "console.log(x)", "console.log(process.env.{} ?? '')", "for (;;) {}"),
        ("js", "const x = 1; const y = 2", "const x = 7; console.log(x)", "console.log(process.env.{} ?? '')", "await new Promise(() => {})"),
        ("bash", "declare x=7", "echo $x", "echo ${}", "while :; do sleep 1000; done"),
    ],
)
def test_state_variables_and_interrupts(box, language, keep, show, variable, hang):
    def printed(code, **options):
        execution = box.run_code(code, language=language, **options)
        assert execution.error is None
        return "".join(execution.logs.stdout).strip()

    printed(keep)
    assert printed(variable.format("LASTING")) == "stays"
    assert (printed(variable.format("ONCE"), envs={"ONCE": "a 'b"}), printed(variable.format("ONCE"))) == ("a 'b", "")
    with pytest.raises(e2b.TimeoutException):
        box.run_code(hang, language=language, timeout=1)
    assert printed(show) == "7"


def test_javascript_and_bash(box):
    def js(code):
        return box.run_code(code, language="javascript")

    assert js("import path, { join as glue } from 'node:path'\nglue(path.sep, require('os').type())").text == "/Linux"
    source = '\nimport React from "react";\nawait import("x")'
    assert js(f"import 'node:os'\nconst os = await import('node:os');\nos.type() + `{source}`").text == "Linux" + source
    assert js("({a: [1]})").results[0].json == {"a": [1]}
    assert (js("null.x").error.name, js("(").error.name, js("throw 'up'").error.value) == ("TypeError", "SyntaxError", "up")
    failed = box.run_code("echo out; echo err >&2; false", language="bash")
    assert (failed.logs.stdout, failed.logs.stderr, failed.error.value) == (["out\n"], ["err\n"], "1")
    assert [box.run_code(code, language="bash").error for code in ("x=1; continue", "break", "test $x = 1")] == [None] * 3
    with pytest.raises(e2b.SandboxException, match="python, javascript and bash"):
        box.run_code("1", language="r")


def test_contexts_restarts_and_a_kernel_that_dies(box):
    own = box.create_code_context(cwd="/tmp")
    box.run_code("x = 1")
    assert box.run_code("x", context=own).error.name == "NameError"
    assert box.run_code("import os\nx = os.getcwd()\nx", context=own).text == "/tmp"
    assert [found.language for found in box.list_code_contexts()] == ["python", "javascript", "python"]
    box.restart_code_context(own)
    assert box.run_code("x", context=own).error.name == "NameError"
    box.remove_code_context(own)
    with pytest.raises(e2b.NotFoundException):
        box.run_code("1", context=own)
    box.pause()
    box.connect()
    assert box.run_code("x").text == "1"
    assert box.run_code("import os\nos._exit(3)").error.name == "KernelDied"
    assert box.run_code("1 + 1").text == "2"
    with pytest.raises(e2b.TimeoutException):
        box.run_code("import signal, time\nsignal.signal(2, signal.SIG_IGN)\ntime.sleep(100)", timeout=1)
    assert "none of its state" in box.run_code("1").logs.stderr[0]
