import json
import re
import unicodedata

import pytest

from rig.replies import Refuse, Write
from rig.reviews import DIVISION, LANES, QUERY, SHOP, WORDINGS, division, finding, injection, review

TWO = ("--deep", "--cli-set", "no-antigravity")


@pytest.fixture
def shop(tfx, home):
    return home.write(home.repo / "shop.py", SHOP)


def standings(run):
    return [(found["standing"], found["votes"], found["history"]) for found in run["findings"]]


def ruling(verdict, quote=QUERY):
    def reply(request):
        ids = re.findall(r'"id": "(\w+)"', request.prompt.partition("<claims>")[2].partition("</claims>")[0])
        said = {"ruling": verdict, "evidence": "I read it.", "file": "shop.py", "quote": quote}
        return json.dumps({"rulings": [said | {"id": name} for name in ids]})

    return reply


def test_three_vendors_review_blind_and_code_does_the_counting(tfx, models, shop):
    invented = finding("Race in the cache", "Two threads write it.", file="cache.py", quote="cache[key] = value")
    misquoted = finding("Discount is applied twice", "Prices come out too low.", quote="apply_discount(prices)")
    models.codex.answers(review(division("codex", line=7), injection(), summary="codex-was-here"))
    models.claude.answers(f"Here:\n```json\n{review(division('claude', file=str(shop)), invented)}\n```")
    models.gemini.answers(review(division("gemini", severity="High", file="b/shop.py"), misquoted))
    models.claude.answers(ruling("confirm"), when="<claims>")
    models.gemini.answers(ruling("refute", quote="code that is not there"), when="<claims>")

    run = tfx("review", "--deep", "--fail-on", "critical")

    assert (run["status"], run["verdict"], run.exit_code) == ("done", "changes", 1)
    assert standings(run) == [("agreed", 2, "new"), ("unanimous", 3, "new"), *[("unfounded", 1, "new")] * 2]
    settled, bug = run["findings"][:2]
    assert (bug["file"], bug["line"]) == ("shop.py", 9)
    assert [tuple(said.values()) for said in bug["sources"]] == [(lane, 0, *WORDINGS[lane]) for lane in sorted(LANES)]
    assert settled["notes"] == ["confirmed by claude: I read it."], "a ruling without evidence does not count"
    for lane in LANES:
        first = models[lane].requests[0].text
        assert "len(prices)" in first
        assert not any(title in first for title in ("divides by zero", "cart is empty", "Missing check", "was-here"))
    assert len(models.codex.requests) == 1, "nobody rules on their own finding"
    claims = models.claude.requests[-1].prompt.partition("<claims>")[2]
    assert "SQL injection" in claims
    assert not re.search("codex|votes|by zero", claims.partition("</claims>")[0])
    assert models.codex.requests[0].body["text"]["format"]["type"] == "json_schema"
    assert tfx("findings")["weights"] == {"codex": pytest.approx(4 / 3)}

    models.claude.answers(review(division("claude")))
    quick = tfx("review", "--cli", "claude")
    assert standings(quick) == [("agreed", 2, "open"), ("unanimous", 3, "open")]
    assert quick["findings"][1]["sources"] == bug["sources"]


def test_a_dead_lane_is_named_and_never_approves_and_resume_asks_only_it(tfx, models, shop):
    models.codex.answers(Refuse(401))
    models.claude.answers(review())

    run = tfx("review", *TWO)

    assert (run["status"], run["verdict"], run.exit_code) == ("partial", "incomplete", 3)
    assert "no vote from codex" in run["error"]["message"]
    models.codex.answers(review())
    again = tfx("resume")
    assert (again["status"], again["verdict"], again["independent"]) == ("done", "approve", True)
    assert len(models.claude.requests) == 1


@pytest.mark.parametrize(("answer", "requests"), [("Looks good to me!", 2), ('{"summary": "fine"}', 2), ("", 1)])
def test_an_unreadable_answer_gets_one_repair_and_is_never_clean(tfx, models, shop, answer, requests):
    models.codex.answers(answer)

    run = tfx("review")

    assert (run["status"], run.get("verdict"), len(models.codex.requests)) == ("failed", None, requests)


def test_one_vendor_still_reviews_but_cannot_approve(tfx, home, models, shop):
    home.uninstall("claude", "gemini")
    models.codex.answers("not JSON", review())

    run = tfx("review", "--deep")

    assert (run["status"], run["verdict"], run["independent"]) == ("done", "incomplete", False)
    assert run.noticed("not independent")


def test_the_author_is_passed_over_and_never_approves_its_own_work(tfx, home, models):
    models.codex.answers(Write(str(home.repo / "shop.py"), SHOP), "Done.", review())
    models.claude.answers(review())
    tfx("auto", "add a shop")

    own, other = tfx("review", "--cli", "codex"), tfx("review")

    assert (own["verdict"], own["independent"]) == ("incomplete", False)
    assert (other.jobs("lane"), other["verdict"]) == (["claude"], "approve")


def test_later_reviews_tell_new_from_open_fixed_and_dismissed_though_lines_move(tfx, models, shop):
    naming = finding("total() shadows nothing but is vague", severity="low", line=4, quote="def total(prices):")
    models.codex.answers(review(injection(), division("codex"), naming))
    sql, zero, vague = (found["id"] for found in tfx("review")["findings"])
    assert tfx("findings", "dismiss", vague)["findings"][0]["standing"] == "dismissed"

    models.codex.answers(review(injection()))
    unchanged = tfx("review")
    assert {found["id"]: found["history"] for found in unchanged["findings"]} == {sql: "open", zero: "open"}

    shop.write_text("import math\n" * 30 + SHOP.replace(QUERY, 'db.execute("SELECT 1", [user])'))
    unused = finding("math is imported and never used", severity="low", line=1, quote="import math")
    models.codex.answers(review(division("claude", line=39), naming | {"line": 34}, unused))
    found = {found["id"]: found for found in tfx("review")["findings"]}

    assert [found[name]["history"] for name in (sql, zero)] == ["fixed", "open"]
    assert (found[vague]["standing"], found[zero]["line"]) == ("dismissed", 39)
    assert [each["history"] for each in tfx("findings")["findings"]] == ["open", "new"]
    assert tfx("findings", "accept", "zzz").exit_code == 2


def test_a_lone_reviewers_medium_finding_asks_for_changes_and_a_low_one_does_not(tfx, models, shop):
    models.codex.answers(review(division("codex", severity="medium")), review(division("codex", severity="low")))

    assert [tfx("review", "--fail-on", "high")["verdict"] for _ in range(2)] == ["changes", "approve"]


def test_a_base_paths_and_a_focus_all_reach_the_reviewer(tfx, home, models):
    home.git("switch", "--quiet", "--create", "feature")
    home.commit({"shop.py": SHOP, "other.py": "OTHER = 1\n"})
    models.codex.answers(review(division("codex")))

    assert "nothing to review" in tfx("review")["error"]["message"]
    assert "there is no shpo.py" in tfx("review", "shpo.py")["error"]["message"]
    assert "not a commit" in tfx("review", "--base", "--output=x")["error"]["message"]
    tfx("review", "--base", "main", "shop.py", "mind the 'quotes' $(x)")
    tfx("review", "--typed", "-", stdin="calc.py is it right? --quick")
    (home.repo / "shop.py").unlink()
    old = tfx("review", "--commit", "HEAD")

    based, whole, committed = (request.prompt for request in models.codex.requests)
    assert ("len(prices)" in based, "mind the 'quotes' $(x)" in based, "OTHER" in based) == (True, True, False)
    assert ("return a - b" in whole, "is it right?" in whole, "OTHER" in committed) == (True, True, True)
    assert old["findings"][0]["standing"] != "unfounded"


@pytest.mark.extended
def test_a_large_untidy_tree_is_split_and_bounded_and_keeps_its_secrets(tfx, home, models):
    home.commit({".gitignore": "build/\n"})
    files = {f"gen/{n:03}.py": f"# file {n}\n" + "x = 1\n" * 300 for n in range(300)}
    files |= {"build/out.py": "IGNORED", ".env": "A=SECRET", "a.py": f"KEY = 'sk-SECRET{'a1' * 12}'", "a.png": b"\0\1"}
    for name, content in files.items():
        home.write(home.repo / name, content)
    (home.repo / "a.link").symlink_to(home.repo / ".env")
    home.git("init", "--quiet", "a.nested")
    models.codex.answers(review())

    run = tfx("review")

    reasons = {entry["file"]: entry["reason"] for entry in run["left_out"]}
    assert (run["status"], run["verdict"], len(run["jobs"])) == ("partial", "incomplete", 8)
    assert [reasons[name] for name in (".env", "a.py", "a.png", "a.nested", "gen/299.py")] == [
        *["looks like a secret"] * 2,
        *["binary", "a repository of its own", "too large"],
    ]
    sent = "".join(request.prompt for request in models.codex.requests)
    assert not re.search("SECRET|IGNORED", sent)
    assert all((f"# file {n}\n" in sent) != (f"gen/{n:03}.py" in reasons) for n in range(300))


def test_each_format_keeps_a_models_words_as_text(tfx, models, shop):
    body = "See ![x](http://example.invalid/x) <img src=x> \x1b[2J {0} and `a<b` or `len(prices)`"
    body += "\n```python\nprices[0] < 1\n```\n```\n<b>never closed"
    models.codex.answers(review(division("codex") | {"body": body}))

    terminal, markdown, sarif = (tfx.text("review", "--format", form) for form in ("terminal", "markdown", "sarif"))

    assert "shop.py:9" in terminal.stdout
    assert all("One reviewer" in shown.stdout and "isputed" not in shown.stdout for shown in (terminal, markdown))
    assert "\x1b" not in terminal.stdout + markdown.stdout
    assert r"!\[x](http://example.invalid/x) \<img src=x>" in markdown.stdout
    assert "`len(prices)`\n```python\nprices[0] < 1\n```\n\\`\\`\\`\n\\<b>" in markdown.stdout
    (result,) = json.loads(sarif.stdout)["runs"][0]["results"]
    assert result["locations"] == [
        {"physicalLocation": {"artifactLocation": {"uri": "shop.py"}, "region": {"startLine": 9}}}
    ]
    assert (result["level"], "{{0}}" in result["message"]["text"]) == ("error", True)


def test_a_real_finding_is_founded_however_its_path_is_spelled(tfx, home, models):
    korean = unicodedata.normalize("NFD", "가게.py")
    for name, content in {"shop.py": "OTHER = 1\n", "app/shop.py": SHOP.replace("\n", "\r\n"), korean: SHOP}.items():
        home.write(home.repo / name, content)
    paths = ["shop.py", "app\\shop.py", "app/shop.py#L9", f"file://{home.repo}/app/shop.py", "/app/shop.py", "가게.py"]
    models.codex.answers(review(*(division("codex", file=path, line="8-9") for path in paths)))

    run = tfx("review", cwd=home.repo / "app")

    assert [(f["file"], f["line"], f["standing"], len(f["sources"])) for f in run["findings"]] == [
        ("app/shop.py", 9, "disputed", 5),
        (korean, 9, "disputed", 1),
    ]


def test_a_secret_that_one_reviewer_read_is_a_finding_but_reaches_no_other(tfx, home, models):
    line = f"KEY = 'sk-SECRET{'a1' * 12}'"
    home.write(home.repo / "shop.py", f"{SHOP}{line}\n")
    home.write(home.repo / ".env", "A=SECRET")
    home.git("add", "--all")
    in_code = finding("A key is in the code", f"See {line}", line=1, quote=line)
    models.codex.answers(review(in_code, finding("Settings are staged", "A is SECRET", file=".env", quote="A=SECRET")))
    models.claude.answers(review())
    models.claude.answers(ruling("confirm", quote="KEY = '[secret hidden]'"), when="<claims>")

    run = tfx("review", *TWO)

    assert [(f["file"], f["line"], f["standing"]) for f in run["findings"]] == [
        ("shop.py", 14, "agreed"),
        (".env", 9, "disputed"),
    ]
    assert not any("SECRET" in request.prompt for lane in ("codex", "claude") for request in models[lane].requests)
    assert run.noticed("nobody saw .env")


def test_a_finding_is_not_fixed_by_a_distant_edit_a_rename_or_the_absence_of_removed_code(tfx, home, models):
    home.commit({"shop.py": SHOP + "\n" * 30, "pay.py": "check(user)\npay(user)\n"})
    home.write(home.repo / "pay.py", "pay(user)\n")
    removal = finding("The check of the user is gone", file="pay.py", line=1, quote="check(user)")
    models.codex.answers(review(division("codex"), removal), review())
    tfx("review")
    home.git("mv", "shop.py", "store.py")
    home.write(home.repo / "store.py", SHOP + "\n" * 30 + "TAX = 1\n")
    home.write(home.repo / "pay.py", "pay(user)\nlog(user)\n")

    run = tfx("review", "shop.py", "store.py")

    assert [(f["file"], f["quote"], f["history"]) for f in run["findings"]] == [("store.py", DIVISION, "open")]
    assert [f["file"] for f in tfx("findings")["findings"]] == ["pay.py", "store.py"]


@pytest.mark.extended
def test_a_detached_review_reads_the_same_and_a_reply_goes_to_a_reviewer_with_the_report(tfx, models, shop):
    models.codex.answers(review(injection()))
    models.claude.answers(review())
    models.claude.answers(ruling("confirm"), when="<claims>")
    for lane in ("codex", "claude"):
        models[lane].answers("Bind it.", when="in prose")
    assert tfx("review", "--async", "--fail-on", "high").exit_code == 2
    tfx("review", *TWO, "--async")
    (found,) = tfx("wait")["findings"]
    assert "Agreed (1)" in tfx.text("result").stdout

    run = tfx("reply", f"how do I fix {found['id']}?")

    ((role, lane),) = run.jobs("role", "lane")
    assert (role, run["answer"], run.noticed(f"only {lane} was asked")) == ("code-reviewer", "Bind it.", True)
    assert f"id `{found['id']}`" in models[lane].requests[-1].prompt


def test_claude_cannot_approve_what_its_session_may_have_written_through_the_shell(tfx, models, shop):
    models.claude.answers(review())
    run = tfx("review", "--cli", "claude", env={"CLAUDECODE": "1"})
    assert (run["verdict"], run["independent"]) == ("incomplete", False)
    assert run.noticed("counts as this session's")


def test_the_terminal_format_is_refused_with_json(tfx):
    refused = tfx("review", "--format", "terminal")
    assert refused.exit_code == 2 and "--format terminal" in refused["error"]["message"]
