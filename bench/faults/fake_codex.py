"""As much of `codex exec --json` as the campaign needs, at a tenth of the cost. It asks the same scripted model."""

import _socket  # `socket` is slow to import.
import json
import os
import sys

# The real one's words.
_FAILURES = {
    b"200": "stream disconnected before completion",
    b"401": "unexpected status 401 Unauthorized",
    b"429": "You've hit your usage limit.",
    b"500": "We're currently experiencing high demand",
}


def main(argv: list[str]) -> None:
    session = argv[-2] if "resume" in argv else os.urandom(8).hex()
    with open(os.path.expanduser(f"~/.codex/{session}"), "a+") as history:
        history.write(sys.stdin.read())
        history.seek(0)
        turn: list[object] = [{"role": "user", "content": history.read()}]
    form = None
    if "--output-schema" in argv:
        with open(argv[argv.index("--output-schema") + 1]) as schema:
            form = {"schema": json.load(schema)}
    _emit(type="thread.started", thread_id=session)
    while (item := _ask({"input": turn, "text": {"format": form}}))["type"] != "message":
        tool, _, argument = item["input"].removeprefix("text(await tools.").removesuffix("))").partition("(")
        if tool == "apply_patch":
            _apply(json.loads(argument))
        else:
            os.system(json.loads(argument)["cmd"])
        turn.append({"type": "custom_tool_call_output"})
    _emit(type="item.completed", item={"type": "agent_message", "text": item["content"][0]["text"]})
    _emit(type="turn.completed", usage={"input_tokens": 1, "output_tokens": 1})


def _ask(request: object) -> dict:  # type: ignore[type-arg]
    body = json.dumps(request).encode()
    server = _socket.socket()
    server.connect(("127.0.0.1", int(os.environ["HTTPS_PROXY"].rpartition(":")[2])))
    server.sendall(b"POST /v1/responses HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))
    with open(server.detach(), "rb") as stream:
        response = stream.read()
    if not (b"response.completed" in response and response.endswith(b"\n\n")):
        _emit(type="turn.failed", error={"message": _FAILURES[response.split()[1]]})
        sys.exit(1)
    return dict(json.loads(response.split(b"\n\n")[1].partition(b"data: ")[2])["item"])


def _apply(patch: str) -> None:
    _, header, *lines, _ = patch.splitlines()
    path = os.path.abspath(header.removeprefix("*** Add File: "))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.writelines(f"{line[1:]}\n" for line in lines)


def _emit(**event: object) -> None:
    print(json.dumps(event), flush=True)


if __name__ == "__main__":
    main(sys.argv)
