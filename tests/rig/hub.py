"""The hub on a free port, as the throwaway user. It ends with the home.

    hub = Hub(tfx)
    page.goto(hub.sign_in_url())    # works once, and lands on /dashboard

How the page authenticates: signing in leaves a cookie, which opens only GET /dashboard and GET
/dashboard/static/NAME.EXT, so neither may hold data. Every other request under /dashboard must send

    Authorization: `Bearer ${localStorage.getItem("tfx-key")}`

A 401 means that the hub has restarted, and the user has to run `tfx hub open` again. Unless a response has a
Content-Security-Policy of its own, it gets one that forbids inline scripts and styles.
"""

import http.client
from pathlib import Path


class Hub:
    def __init__(self, tfx, **options):
        self.tfx = tfx
        started = tfx("hub", "start", "--port", "0", **options)
        assert started.exit_code == 0, started
        self.url, self.pid = started["url"], started["pid"]
        self.token = Path(started["token_path"]).read_text().strip() if started["token_path"] else None

    def sign_in_url(self):
        return self.tfx("hub", "open", "--no-browser")["link"]

    def request(self, method, path, headers=None, body=None):
        """The response, with its body as `text`. With no `headers`, it is sent with the token."""
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=60)
        try:
            sent = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()
