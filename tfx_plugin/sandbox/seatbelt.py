"""The sandbox on macOS, as arguments for sandbox-exec.

`codex sandbox` has a profile that others maintain, but it needs Codex, and it refuses a test its own server.
Seatbelt has no namespaces: loopback is the machine's own, and /tmp is read-only instead of private.
"""

import os
from collections.abc import Mapping

from tfx_plugin.sandbox import Policy, Rules, within
from tfx_plugin.state.paths import PROTECTED

# Whatever is not listed is denied, such as launchd, Apple events and the keychain, which each act for their caller.
_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec sysctl-read file-read* file-map-executable)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow file-write* file-ioctl
  (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper") (subpath "/dev/fd"))
(allow file-write* file-ioctl (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.opendirectoryd.membership"
    "com.apple.system.notification_center" "com.apple.system.logger" "com.apple.logd"
    "com.apple.bsd.dirhelper" "com.apple.FSEvents" "com.apple.PowerManagement.control"))
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
_NETWORK = """\
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow system-socket (socket-domain AF_SYSTEM) (socket-domain AF_ROUTE))
(allow mach-lookup
  (global-name "com.apple.trustd" "com.apple.trustd.agent" "com.apple.networkd" "com.apple.ocspd"
    "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))"""
_SOCKETS = "(allow network-bind (local unix-socket {0}))\n(allow network-outbound (remote unix-socket {0}))"
# The last rule that matches decides. A hidden folder's metadata stays readable, as the tree may lie below it.
_HIDE = "(deny file-read-data file-write* {0})"
_CLAUSES = {
    "write": "(allow file-read-data file-write* {0})",
    "read": "(allow file-read-data {0})\n(deny file-write* {0})",
    "empty": _HIDE,
    "deny": _HIDE,
}
_USER_TEMP = "/private/var/folders"


def options(rules: Rules, policy: Policy, scratch: str, env: Mapping[str, str]) -> list[str]:
    values: list[str] = []

    def named(path: str, match: str = "subpath") -> str:
        """Paths are parameters, so that no name can be taken for a part of the profile."""
        values.append(path)
        return f'({match} (param "P{len(values) - 1}"))'

    tree = os.path.realpath(policy.tree)
    # Unlike a mount, a rule also holds for a path that is not there yet.
    trees = [tree, *map(os.path.realpath, policy.other_trees)]
    absent = [path for each in trees for name in PROTECTED if not os.path.lexists(path := f"{each}/{name}")]
    everything: Rules = {**dict.fromkeys(absent, "read"), **rules, scratch: "write"}
    # mktemp, Java and Xcode's tools use this folder whatever TMPDIR says.
    if within(temp := os.path.realpath(env.get("TMPDIR") or "/"), _USER_TEMP):
        everything.setdefault(temp, "write")
    lines = [_BASE, *([_NETWORK] if policy.access == "network" else [])]
    lines += [_CLAUSES[rule].format(named(path)) for path, rule in sorted(everything.items())]
    # Rules go by path, so renaming a folder would take what is in it out of their reach.
    lines += [f"(deny file-write-unlink {named(path, 'literal')})" for path in _parents(everything)]
    granted = [os.path.realpath(policy.tree / os.path.expanduser(path)) for path in policy.writable]
    lines += [_SOCKETS.format(named(path)) for path in (scratch, tree, *granted) if rules.get(path) != "deny"]
    lines += [
        f"(deny network-outbound (remote unix-socket {named(path)}))"
        for path, rule in rules.items()
        if rule != "write" and within(path, tree)
    ]
    return ["-p", "\n".join(lines), *(f"-DP{number}={path}" for number, path in enumerate(values))]


def _parents(rules: Rules) -> list[str]:
    guarded = [path for path, rule in rules.items() if rule != "write"]
    return [path for path, rule in rules.items() if rule == "write" and any(within(below, path) for below in guarded)]
