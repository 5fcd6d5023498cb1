"""What ARCHITECTURE.md and CONTRIBUTING.md promise about finding your way through the code."""

import re
import shutil
import sys

from rig.home import PROJECT
from rig.tfx import CHECK, FIXED, Result, fix

# Notes each file in which a function is called, in the command and in the supervisor that it forks.
TRACER = """
import inspect, os, sys, threading
package, log = sys.argv.pop(1), os.open(sys.argv.pop(1), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sys.path.insert(0, os.path.dirname(package))
seen = set()

def note(frame, event, _):
    code = frame.f_code
    is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
    if is_function and code.co_filename.startswith(package) and code.co_filename not in seen:
        seen.add(code.co_filename)
        os.write(log, f"{code.co_filename}\\n".encode())

from tfx_plugin.cli.main import main
sys.settrace(note)
threading.settrace(note)
main()
"""


def test_a_checked_run_goes_through_few_files(tfx, home, models):
    models.codex.answers(fix(home), "Fixed.")
    log = home.root / "files"

    done = home.run(sys.executable, "-c", TRACER, PROJECT / "tfx_plugin", log, "auto", "fix add", "--check", CHECK)

    files = sorted({line.partition("tfx_plugin/")[2] for line in log.read_text().splitlines()})
    assert "done, verified" in done.stdout and "flows/quick.py" in files
    assert len(files) <= 45, f"{len(files)}: {' '.join(files)}"


def test_a_flow_is_added_with_one_module_and_one_entry(tfx, home, models):
    recipe = (PROJECT / "CONTRIBUTING.md").read_text().partition("## Add a flow")[2]
    module, entry = re.findall(r"```python\n(.*?)```", recipe, re.S)[:2]
    package = shutil.copytree(PROJECT / "tfx_plugin", home.root / "fork/tfx_plugin")
    (package / "flows/green.py").write_text(module)
    shutil.copy(package / "flows/qa.py", package / "flows/qa2.py")
    table = package / "flows/__init__.py"
    table.write_text(table.read_text().replace("FLOWS = {\n", f'FLOWS = {{\n{entry}"qa2": "qa2",\n'))

    def fork(*args):
        program = f"import sys; sys.path.insert(0, {str(package.parent)!r}); import tfx_plugin.cli.main as m; m.main()"
        return home.run(sys.executable, "-c", program, *args)

    assert re.search(r"^  green +Have a worker", fork("--help").stdout, re.M)
    for name in ("green", "qa2"):
        home.git("checkout", "calc.py")
        models.codex.answers(fix(home), "Fixed.")
        assert "needs a check" in fork(name, "fix add").stderr
        assert fork(name, "fix add", "--check", CHECK, "--parallel", "2").returncode == 2

        run = Result(fork(name, "fix add", "--check", CHECK, "--cli", "codex", "--json"))

        assert (run["flow"], run["status"], run["verified"]) == (name, "done", True)
        assert (home.repo / "calc.py").read_text() == FIXED
