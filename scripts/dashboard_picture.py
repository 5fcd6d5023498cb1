"""The dashboard's picture: real runs of the real CLIs. The models, their delays and their figures are scripted."""

import time
from collections.abc import Callable
from typing import Any

from rig import plans, wires
from rig.browser import chromium, open_dashboard
from rig.home import PROJECT, Home, toolbox
from rig.hub import Hub
from rig.models import Models
from rig.replies import Hang, Shell, Write
from rig.reviews import SHOP, division, injection, review
from rig.tfx import CALCULATOR, CHECK, Tfx, fix, split_into

PICTURE = PROJECT / "docs/images/dashboard.png"
FORMATS = {"csv": 2, "json": 4, "docs": 2}
"""A team's subtasks, and the seconds that each one's model takes."""
PRICES = {
    "prices.py": "def with_tax(price):\n    return price * 1.19\n",
    "test_prices.py": (
        "from prices import with_tax\n\n"
        "def test_whole_cents():\n    assert with_tax(0.84) == 1\n\n"
        "def test_tax():\n    assert with_tax(1) == 1.19\n"
    ),
}
WRONG_FIX = "def with_tax(price):\n    return round(price * 1.19)\n"


def after(seconds: float, reply: str) -> Callable[[object], str]:
    def answer(_: object) -> str:
        time.sleep(seconds)
        return reply

    return answer


def work(tfx: Any, home: Any, models: Any) -> str:
    """A morning's runs. Returns the id of the one that failed."""
    wires.INPUT_TOKENS, wires.OUTPUT_TOKENS = 18_400, 930
    plans.subscribe(home, models)
    home.commit(CALCULATOR)

    models.codex.answers("add() is the only function, and test_calc.py its only test.")
    tfx("auto", "Map the modules and their tests", "--role", "explore", "--cli", "codex")
    models.codex.answers(fix(home), "add() subtracted; it now adds.")
    tfx("auto", "Fix the failing test", "--check", CHECK)
    home.commit({})

    home.write(home.repo / "shop.py", SHOP)
    models.codex.answers(review(division("codex"), injection()))
    models.claude.answers(review(division("claude"), injection()))
    tfx("review", "--deep", "--cli-set", "no-antigravity")

    models.codex.answers(after(1, split_into(*FORMATS, docs=["csv"])), when="role of planner")
    for name, seconds in FORMATS.items():
        script = Shell(f"printf 'def export(orders):\\n    return render(\"{name}\", orders)\\n' > export_{name}.py")
        for model in (models.codex, models.claude):
            model.answers(script, after(seconds, f"Added export_{name}.py."), when=f"<task>\nmake {name}\n")
    tfx("auto", "Export orders as CSV and JSON", "--parallel", "3", "--agents", "codex,claude", "--check", CHECK)

    home.commit(PRICES)
    models.codex.answers(Write(str(home.repo / "prices.py"), WRONG_FIX), "All fixed.", when="Round prices")
    home.stand_in("pytest", "import pytest; raise SystemExit(pytest.main())")
    check = "pytest -q --tb=short test_prices.py"
    failed = tfx("auto", "Round prices to whole cents", "--check", check, "--retry", "0")
    models.codex.answers("NEEDS INPUT: Should a refund include the cost of shipping?", when="refunds")
    tfx("auto", "Add partial refunds", "--no-check", "--cli", "codex")

    models.codex.answers(Hang(), when="slow")
    tfx("auto", "Find why checkout is slow", "--role", "debugger", "--cli", "codex", "--async")
    return str(failed["id"])


def main() -> None:
    with toolbox() as tools, Models() as models, Home(tools, models.url, clis=["codex", "claude"]) as home:
        tfx = Tfx(home)
        failed, hub = work(tfx, home, models), Hub(tfx)
        with chromium(tools) as browser:
            page = open_dashboard(browser, hub, viewport={"width": 1240, "height": 1074}, color_scheme="dark")
            page.goto(f"{hub.url}/dashboard#/runs/{failed}")
            page.locator(".patch").first.wait_for()
            assert str(home.root) not in page.inner_text("body"), "the page shows a path of this machine"
            page.screenshot(path=PICTURE)


if __name__ == "__main__":
    main()
