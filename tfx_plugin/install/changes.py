"""The changes that setup and uninstall plan, and the record in setup.json that lets uninstall undo them.

A plan is a value, so it can be shown before it is applied. Each change is recorded before it is made.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfx_plugin.install import claude_settings, user_files
from tfx_plugin.state import files, paths
from tfx_plugin.state.errors import TfxError


@dataclass(frozen=True)
class Change:
    subject: str
    summary: str
    make: Callable[[], object]


@dataclass
class Plan:
    changes: list[Change] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def add(self, subject: str, summary: str, make: Callable[[], object]) -> None:
        self.changes.append(Change(subject, summary, make))


@dataclass
class SetupRecord:
    version: int = 1
    placed: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each file or link that setup wrote, its `fingerprint` and the `backup` of what it replaced."""
    created: list[str] = field(default_factory=list)
    """The folders and shared files that did not exist before setup."""
    settings: list[dict[str, Any]] = field(default_factory=list)
    """For each setting, its `keys`, its earlier value (`before`) and the value that setup wrote (`ours`)."""
    settings_backup: str | None = None
    plugins: list[str] = field(default_factory=list)

    def save(self) -> None:
        files.write_json(str(record_path()), dataclasses.asdict(self))

    def note_missing(self, *wanted: Path) -> None:
        self.note_created(missing_paths(*wanted))

    def note_created(self, names: Sequence[str]) -> None:
        self.created = sorted({*self.created, *names})
        self.save()

    def place(self, path: Path, content: str | Path) -> None:
        """Put a file with this text, or a link to this path, in place of whatever is there."""
        earlier = self.placed.get(str(path), {})
        backup = earlier.get("backup")
        if fingerprint(path) not in (None, earlier.get("fingerprint")):
            backup = str(user_files.back_up(path, follow_links=False))
        mark = f"-> {content}" if isinstance(content, Path) else hashlib.sha256(content.encode()).hexdigest()
        self.placed[str(path)] = {"fingerprint": mark, "backup": backup}
        self.note_missing(path.parent)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            user_files.rewrite(path, content)

    def is_unchanged(self, path: Path) -> bool:
        return fingerprint(path) in (None, self.placed[str(path)]["fingerprint"])

    def restore(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        if backup := self.placed.pop(str(path))["backup"]:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(backup, path)
        self.save()

    def setting(self, keys: Sequence[str]) -> dict[str, Any] | None:
        return next((entry for entry in self.settings if entry["keys"] == list(keys)), None)

    def claim(self, keys: Sequence[str]) -> None:
        """Record a setting as belonging to triflux, even if its value has changed."""
        if entry := self.setting(keys):
            entry["ours"] = claude_settings.get(keys)
        else:
            self.settings.append({"keys": list(keys), "before": None, "ours": claude_settings.get(keys)})

    def change_setting(self, keys: Sequence[str], value: object) -> None:
        if not self.settings and claude_settings.path().exists():
            self.settings_backup = str(user_files.back_up(claude_settings.path()))
        if len(keys) > 1 and claude_settings.get(keys[:1]) is None and not self.setting(keys[:1]):
            self.settings.append({"keys": [keys[0]], "before": None, "ours": {}})
        before = claude_settings.get(keys)
        if earlier := self.setting(keys):
            self.settings.remove(earlier)
            before = earlier["before"] if before == earlier["ours"] else before
        self.settings.append({"keys": list(keys), "before": before, "ours": value})
        self.note_missing(_settings_file())
        claude_settings.put(keys, value)

    def restore_settings(self) -> None:
        """Undo each setting that still has setup's value.

        If the file then matches its backup as JSON, restore the exact bytes.
        """
        for entry in reversed(self.settings):
            if claude_settings.get(entry["keys"]) == entry["ours"]:
                claude_settings.put(entry["keys"], entry["before"])
        file, now = _settings_file(), claude_settings.load()
        if str(file) in self.created and not now:
            file.unlink(missing_ok=True)
        elif self.settings_backup and file.exists() and os.path.exists(self.settings_backup):
            backup = Path(self.settings_backup)
            if now == claude_settings.load(backup) and file.read_bytes() != backup.read_bytes():
                user_files.replace_bytes(file, backup.read_bytes())
            backup.unlink()
        self.settings, self.settings_backup = [], None
        self.save()

    def remove_empty_folders(self) -> None:
        for folder in reversed(self.created):
            with contextlib.suppress(OSError):
                os.rmdir(folder)


def apply(planner: Callable[[], Plan]) -> Plan:
    """Make the plan again under the lock and apply it, since another tfx may have done the work meanwhile."""
    created_for_lock = missing_paths(Path(paths.state_dir()))
    with user_files.lock("setup"):
        if created_for_lock:
            load_record().note_created(created_for_lock)
        plan = planner()
        for change in plan.changes:
            change.make()
    return plan


def record_path() -> Path:
    return Path(paths.state_dir(), "setup.json")


def load_record() -> SetupRecord:
    try:
        return SetupRecord(**json.loads(record_path().read_bytes()))
    except FileNotFoundError:
        return SetupRecord()
    except (ValueError, TypeError):
        fix = f"delete it, and take what you want back from {record_path().with_name('backups')}"
        raise TfxError(f"{record_path()}, the record of what setup changed, is damaged", fix=fix) from None


def _settings_file() -> Path:
    """The settings file itself, since a symbolic link may point to a file that does not exist yet."""
    file = claude_settings.path()
    return file.resolve() if file.is_symlink() else file


def missing_paths(*wanted: Path) -> list[str]:
    return [str(each) for path in wanted for each in (path, *path.parents) if not os.path.lexists(each)]


def fingerprint(path: Path) -> str | None:
    if path.is_symlink():
        return f"-> {path.readlink()}"
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.exists() else None
