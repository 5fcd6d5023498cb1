"""How each CLI spells a server. A variable is always written as the CLI's own reference to it."""

from typing import Any

from tfx_plugin.install.mcp.registry import Header, Server

Entry = dict[str, Any]

KEYS = {
    *("type", "command", "args", "env", "url", "headers", "serverUrl"),
    *("env_vars", "bearer_token_env_var", "http_headers", "env_http_headers"),
}
"""The keys that say how to reach a server. Any other, such as a timeout or an approval, is the user's."""


class Inexpressible(Exception):
    """The CLI could be given this server only by writing a variable's value into its settings."""


def claude_or_gemini(server: Server) -> Entry:
    if server.url:
        headers = {name: _with_reference(header) for name, header in server.headers.items()}
        return _filled(type="http", url=server.url, headers=headers)
    env = {name: _with_reference(Header("", variable)) for name, variable in server.env.items()}
    return _filled(type="stdio", command=server.argv[0], args=server.argv[1:], env=env)


def codex(server: Server) -> Entry:
    if any(name != variable for name, variable in server.env.items()):
        raise Inexpressible("Codex cannot pass on a variable under another name")
    if not server.url:
        return _filled(command=server.argv[0], args=server.argv[1:], env_vars=list(server.env))
    bearer, fixed, variable = None, {}, {}
    for name, header in server.headers.items():
        if not header.variable:
            fixed[name] = header.text
        elif not header.text:
            variable[name] = header.variable
        elif (name.lower(), header.text.lower()) == ("authorization", "bearer "):
            bearer = header.variable
        else:
            raise Inexpressible("Codex takes no prefix before a variable, but for a bearer token")
    return _filled(url=server.url, bearer_token_env_var=bearer, http_headers=fixed, env_http_headers=variable)


def antigravity(server: Server) -> Entry:
    if server.variables:
        raise Inexpressible("Antigravity has no known way to refer to a variable")
    if server.url:
        return _filled(serverUrl=server.url, headers={name: header.text for name, header in server.headers.items()})
    return _filled(command=server.argv[0], args=server.argv[1:])


def _with_reference(header: Header) -> str:
    return header.text + (f"${{{header.variable}}}" if header.variable else "")


def _filled(**fields: Any) -> Entry:
    return {key: value for key, value in fields.items() if value}
