"""As much of GitHub's API as triflux uses, on loopback, over a real bare repository."""

import contextlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

# The one host for which gh speaks plain HTTP.
URL = "http://github.localhost/acme/calc.git"


class GitHub(ThreadingHTTPServer):
    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.home, self.bare = home, home.root / "origin.git"
        self.checks, self.pulls = {"tests": "success"}, []
        self.issues, self.may_push, self.is_signed_in = {}, True, True
        self.reviews, self.comments, self.refusals, self.workflow_runs = [], [], [], []
        self.lock = threading.Lock()
        self.after = lambda method, path: None
        home.git("clone", "--quiet", "--bare", ".", self.bare)
        home.git("config", f"url.{self.bare}.insteadOf", URL)
        home.git("remote", "add", "origin", URL)
        home.env |= {"HTTP_PROXY": f"http://127.0.0.1:{self.server_port}", "GH_TOKEN": "made-up"}
        home.env |= {"GH_ENTERPRISE_TOKEN": "made-up", "GH_NO_UPDATE_NOTIFIER": "1"}

    def git(self, *args):
        return self.home.git(*args, cwd=self.bare).strip()

    def add_issue(self, number, title, body=None, labels=(), **fields):
        self.issues[number] = {"number": number, "title": title, "body": body, "labels": labels, **fields}

    def add_pull(self, files, message="work", **fields):
        """From a fork: the commit is only under refs/pull, and not in the user's repository."""
        number = len(self.pulls) + 1
        pull = {"number": number, "html_url": f"pull/{number}", "merged_at": None, "head": "theirs", "base": "main"}
        self.pulls.append(pull | {"title": "A change", "body": None, "sha": self.git("rev-parse", "main")} | fields)
        self.push_to_pull(number, files, message)

    def push_to_pull(self, number, files, message="work"):
        """A file is its text, or a pair of its mode and text."""
        pull = self.pulls[number - 1]
        stream = f"commit refs/pull/{number}/head\ncommitter A <a@example.invalid> now\ndata <<END\n{message}\nEND\n"
        stream += f"from {pull['sha']}\n"
        for name, content in files.items():
            mode, text = content if isinstance(content, tuple) else ("100644", content)
            stream += f"M {mode} inline {name}\ndata {len(text.encode())}\n{text}\n"
        done = self.home.run("git", "fast-import", "--quiet", "--date-format=now", stdin=stream, cwd=self.bare)
        assert done.returncode == 0, done.stderr
        pull["sha"] = self.git("rev-parse", f"refs/pull/{number}/head")

    def add_comment(self, body, login="me", association="NONE", **fields):
        user = {"login": login, "type": "User"}
        self.comments.append({"body": body, "user": user, "author_association": association, **fields})

    def answer(self, method, path, body, query):
        if not self.is_signed_in:
            return 401, {"message": "Bad credentials"}
        if self.refusals and self.refusals[0][0] in f"{method} {path}":
            return self.refusals.pop(0)[1:]
        if path == "/user":
            return 200, {"login": "me"}
        match method, path.removeprefix("/repos/acme/calc").removeprefix("/").split("/"):
            case "GET", [""]:
                return 200, {"default_branch": "main", "permissions": {"push": self.may_push}}
            case "GET", ["issues"]:
                size, page = int(query["per_page"]), int(query["page"])
                labelled = [issue for _, issue in sorted(self.issues.items()) if query["labels"] in issue["labels"]]
                return 200, labelled[size * (page - 1) : size * page]
            case "GET", ["issues", number] if int(number) in self.issues:
                return 200, self.issues[int(number)]
            case "GET", ["pulls"]:
                pulls = [self._shown(pull) for pull in self.pulls if query.get("head") == f"acme:{pull['head']}"]
                return 200, [pull for pull in pulls if query.get("state", "open") in ("all", pull["state"])]
            case "PATCH", ["pulls", number]:
                self.pulls[int(number) - 1].update(body)
                return 200, self._shown(self.pulls[int(number) - 1])
            case "POST", ["pulls"]:
                number = len(self.pulls) + 1
                self.pulls.append({**body, "number": number, "html_url": f"pull/{number}", "merged_at": None})
                return 201, self._shown(self.pulls[-1])
            case "GET", ["pulls", number] if int(number) <= len(self.pulls):
                return 200, self._shown(self.pulls[int(number) - 1])
            case "GET", ["pulls", _, "reviews" | "comments" as kind]:
                size, page, listed = int(query["per_page"]), int(query["page"]), getattr(self, kind)
                link = f'<http://api.github.localhost{path}?per_page={size}&page={page + 1}>; rel="next"'
                return 200, listed[size * (page - 1) : size * page], {"Link": link} if size * page < len(listed) else {}
            case "POST", ["pulls", number, "reviews"]:
                return self._review(self.pulls[int(number) - 1], body)
            case "GET", ["actions", "runs"]:
                return 200, {"workflow_runs": self.workflow_runs}
            case "PUT", ["pulls", number, "merge"]:
                return self._merge(self.pulls[int(number) - 1], body)
            case "GET", ["commits", _, "check-runs"]:
                checks = [{"name": name, "conclusion": end} for name, end in self.checks.items()]
                checks += [{**run, "check_suite": {"id": run["check_suite_id"]}} for run in self.workflow_runs]
                return 200, {"check_runs": checks}
            case "GET", ["commits", _, "check-suites"]:
                idle = {"app": {"slug": "idle-app"}, "latest_check_runs_count": 0, "conclusion": None}
                actions = {"app": {"slug": "github-actions"}, "latest_check_runs_count": 1}
                suites = [{**actions, **run, "id": run["check_suite_id"]} for run in self.workflow_runs]
                return 200, {"check_suites": [idle, *suites]}
            case "GET", ["commits", _, "status"]:
                return 200, {"state": "pending", "statuses": []}
        return 404, {"message": "Not Found"}

    def _shown(self, pull):
        head = pull.get("sha") or self.git("rev-parse", pull["head"])
        state = "closed" if pull["merged_at"] else pull.get("state", "open")
        base = {
            "ref": pull["base"],
            "sha": self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{pull['base']}"),
        }
        return {**pull, "state": state, "head": {"sha": head}, "base": base}

    def _review(self, pull, body):
        for comment in body["comments"]:
            diff = self.git("diff", "-U3", f"{pull['base']}...{body['commit_id']}", "--", comment["path"])
            hunks = re.findall(r"(?m)^@@ \S+ \+(\d+)(?:,(\d+))?", diff)
            if not any(0 <= comment["line"] - int(first) < int(count or 1) for first, count in hunks):
                return 422, {"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]}
        if any(len(each["body"]) > 65536 for each in (body, *body["comments"])):
            return 422, {"message": "Unprocessable Entity", "errors": ["Body is too long"]}
        for comment in body["comments"]:
            self.add_comment(**comment)
        user = {"login": "me", "type": "User"}
        self.reviews.append({**body, "state": "COMMENTED", "user": user, "author_association": "NONE"})
        return 200, {"html_url": f"{pull['html_url']}#pullrequestreview-{len(self.reviews)}"}

    def _merge(self, pull, body):
        head = self.git("rev-parse", pull["head"])
        if pull["merged_at"] or (body["sha"], body["merge_method"]) != (head, "squash"):
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        tree = self.git("merge-tree", "--write-tree", pull["base"], head)
        commit = self.git("commit-tree", tree, "-p", pull["base"], "-m", body["commit_title"])
        self.git("update-ref", f"refs/heads/{pull['base']}", commit)
        pull.update(merged_at="now", merge_commit_sha=commit, sha=head)
        return 200, {"sha": commit, "merged": True}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, raw = urlsplit(self.path).path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                raw += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        query = dict(parse_qsl(urlsplit(self.path).query))
        with self.server.lock:
            status, answer, *headers = self.server.answer(self.command, path, json.loads(raw or "{}"), query)
        self.server.after(self.command, path)
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            for name, value in (headers[0] if headers else {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    do_POST = do_PUT = do_PATCH = do_GET

    def log_message(self, *_):
        pass
