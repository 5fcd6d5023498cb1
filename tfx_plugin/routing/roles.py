"""roles.toml as values."""

import functools
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfx_plugin.state.errors import Misuse
from tfx_plugin.state.literals import Access


@dataclass(frozen=True)
class Profile:
    model: str
    effort: str | None = None


@dataclass(frozen=True)
class Role:
    name: str
    access: Access
    profiles: Mapping[str, str]
    brief: str
    first: str | None = None
    web: bool = False
    ultra: bool = False
    english: Sequence[str] = ()
    korean: Sequence[str] = ()


@dataclass(frozen=True)
class RoleTable:
    default_role: str
    lane_order: Sequence[str]
    escalation: Sequence[str]
    profiles: Mapping[str, Mapping[str, Profile]]
    profile_aliases: Mapping[str, str]
    roles: Mapping[str, Role]
    lane_roles: Mapping[str, str]

    def role(self, name: str) -> Role:
        name = self.default_role if name in self.lane_roles else name
        if name not in self.roles:
            raise unknown_name("role", name, self.roles)
        return self.roles[name]


@functools.cache
def role_table() -> RoleTable:
    data = tomllib.loads(Path(__file__).with_name("roles.toml").read_text(encoding="utf-8"))
    data["roles"] = {name: Role(name, **fields) for name, fields in data["roles"].items()}
    data["profiles"] = {
        cli: {name: Profile(**fields) for name, fields in profiles.items()}
        for cli, profiles in data["profiles"].items()
    }
    return RoleTable(**data)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> Misuse:
    import difflib

    names = list(known)
    guess = "".join(f"did you mean {close}? " for close in difflib.get_close_matches(name, names, n=1))
    return Misuse(f"there is no {kind} '{name}'", fix=f"{guess}use one of: {', '.join(names)}")
