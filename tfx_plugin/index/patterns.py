"""The outline of a file in another language, by patterns that see only declarations at or near the left margin."""

import re
from pathlib import PurePosixPath

from tfx_plugin.index.outline import Outline, Symbol

_NAME = r"(?P<name>[A-Za-z]\w*)"
_SCRIPT = (
    r"(?:export (?:default |declare )?|(?=class|function|async))(?:abstract |async )?"
    rf"(?P<kind>class|interface|type|enum|function|const)\*? {_NAME}"
)
_CLASSES = (
    r" {0,4}(?:(?:public|internal|open|abstract|final|sealed|static|partial|data|enum|readonly) ){0,5}"
    rf"(?P<kind>class|interface|enum|record|struct|object|trait|protocol|fun|func|function) {_NAME}"
)
_C = (
    r"(?:(?:typedef )?(?P<kind>class|struct|enum) (?=\w+ *[:{\r\n])"
    rf"|(?!static)\w[\w *&:<>]{{0,80}}[ *&](?=\w+\()){_NAME}"
)
_LANGUAGES = {
    "JavaScript/TypeScript": (".js .jsx .mjs .cjs .ts .tsx .mts .cts", _SCRIPT),
    "Go": (".go", rf"(?P<kind>func|type) (?=[A-Z]){_NAME}"),
    "Rust": (".rs", rf"pub(?:\(\w+\))? (?:async |unsafe |const )*(?P<kind>fn|struct|enum|trait|type) {_NAME}"),
    "Java/Kotlin": (".java .kt", _CLASSES),
    "C#": (".cs", _CLASSES),
    "Swift": (".swift", _CLASSES),
    "PHP": (".php", _CLASSES),
    "Ruby": (".rb", rf" {{0,4}}(?P<kind>class|module) (?:\w+::)*{_NAME}"),
    "C/C++": (".c .h .cc .cpp .hpp", _C),
}
_BY_SUFFIX = {suffix: language for language, (suffixes, _) in _LANGUAGES.items() for suffix in suffixes.split()}
_FUNCTIONS = (None, "function", "func", "fun", "fn")
_COMMENT = re.compile(r"^[ \t]*(?://|/?\*|#).*", re.MULTILINE)
_MAIN = re.compile(r"^(?:func|fn|async fn|fun|int) main\(|static void [Mm]ain\(", re.MULTILINE)


def language_of(name: str) -> str | None:
    return _BY_SUFFIX.get(PurePosixPath(name).suffix.lower())


def outline(source: bytes, language: str) -> Outline:
    text = _COMMENT.sub("", source.decode("utf-8-sig", errors="replace"))
    found = list(re.finditer(f"^{_LANGUAGES[language][1]}", text, re.MULTILINE))
    starts = [*(match.start() for match in found), len(text)]
    symbols = {
        match["name"]: Symbol(match["name"], _label(match), text.count("\n", match.start(), end))
        for match, end in zip(found, starts[1:], strict=True)
    }
    words = set(re.findall(r"\b[A-Za-z]\w*", text)) - symbols.keys()
    uses = sorted(f"{language}:{word}" for word in words)
    return Outline(language, source.count(b"\n"), list(symbols.values()), uses, is_program=bool(_MAIN.search(text)))


def _label(match: re.Match[str]) -> str:
    return f"{match['name']}()" if match["kind"] in _FUNCTIONS else f"{match['kind']} {match['name']}"
