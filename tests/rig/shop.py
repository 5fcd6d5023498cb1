"""A small Python project with a src/ layout, an editable install in its .venv, and a pytest suite."""

import subprocess
import sys
import sysconfig
from pathlib import Path

from rig.replies import Shell

CHECK = ".venv/bin/python -m pytest -q"
BUGGY = "def total(prices):\n    return max(prices)\n\n\ndef label(name):\n    return name.title()\n"
RIGHT = BUGGY.replace("max", "sum")
TESTS = """from shop import label, total


def test_total():
    assert total([1, 2]) == 3


def test_label():
    assert label("tea") == "Tea"
"""
TOTAL, LABEL = "tests/test_shop.py::test_total", "tests/test_shop.py::test_label"
SOURCE = "src/shop/__init__.py"
FIX = Shell(f"sed -i s/max/sum/ {SOURCE}")


def create(home, source=BUGGY, **files):
    """pytest comes from the suite's own environment, so that nothing has to be downloaded."""
    home.git("rm", "--quiet", "calc.py", "test_calc.py")
    project = {
        ".gitignore": ".venv/\n__pycache__/\n*.local\n",
        "README.md": "`total` adds the prices up.\n",
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\n\n[tool.pytest.ini_options]\n',
        SOURCE: source,
        "tests/test_shop.py": TESTS,
    }
    home.commit(project | files)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home.repo / ".venv"], check=True)
    packages = next(home.repo.glob(".venv/lib/*/site-packages"))
    (packages / "shop.pth").write_text(f"{home.repo / 'src'}\n")
    for pattern in ("pytest", "pytest-*", "_pytest", "pluggy*", "iniconfig", "packaging", "pygments", "py.py"):
        for installed in Path(sysconfig.get_path("purelib")).glob(pattern):
            (packages / installed.name).symlink_to(installed)
