"""Runs PGSync plugins for pg2search, which embeds this file.

transform NAME...   writes a greeting, then one line for each line read: the
                    new document, null, or [summary, detail] to reject it
auth KEY            writes a greeting that holds the Auth plugin's password
"""

from __future__ import annotations

import datetime
import decimal
import importlib
import inspect
import json
import math
import os
import pkgutil
import sys
import traceback
import types
import uuid
from collections.abc import Iterator
from typing import Any, BinaryIO


class Plugin:
    """Stands in for `pgsync.plugin.Plugin` where PGSync is not installed."""

    def transform(self, doc: dict[str, Any], **kwargs: Any) -> Any:
        raise NotImplementedError("the plugin has no transform method")


class StartError(Exception):
    """Why the plugins cannot be used."""


class Exact(float):
    """A number that remembers the digits which a float would lose."""

    digits: str


class Codec:
    """Reads and writes documents without changing numbers that plugins leave alone."""

    def __init__(self) -> None:
        self.has_exact = False
        self.decoder = json.JSONDecoder(parse_float=self.number)
        self.encoder = json.JSONEncoder(
            ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=plain
        )

    def number(self, digits: str) -> float:
        number = float(digits)
        if repr(number) == digits:
            return number
        exact = Exact(number)
        exact.digits = digits
        self.has_exact = True
        return exact

    def read(self, line: bytes) -> Any:
        self.has_exact = False
        return self.decoder.decode(line.decode())

    def write(self, value: Any) -> bytes:
        if not self.has_exact:
            try:
                return self.encoder.encode(value).encode()
            except ValueError:
                pass  # NaN or infinity, which the slower way writes as null.
        return self.spell(value).encode()

    def spell(self, value: Any) -> str:
        if isinstance(value, Exact):
            return getattr(value, "digits", None) or self.spell(float(value))
        if isinstance(value, float) and not math.isfinite(value):
            return "null"
        if value is None or isinstance(value, (str, int, float)):
            return self.encoder.encode(value)
        if isinstance(value, (list, tuple)):
            return "[" + ",".join(map(self.spell, value)) + "]"
        if isinstance(value, dict):
            fields = (f"{self.key(key)}:{self.spell(value[key])}" for key in value)
            return "{" + ",".join(fields) + "}"
        return self.spell(plain(value))

    def key(self, key: Any) -> str:
        return self.encoder.encode(key if isinstance(key, str) else json.dumps(key))


def plain(value: Any) -> Any:
    """Turns into JSON types what the search engines' Python clients do."""
    if isinstance(value, (datetime.date, datetime.time)):
        text = value.isoformat()
        return None if text == "NaT" else text
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, decimal.Decimal):
        return float(value)
    if hasattr(value, "tolist"):  # NumPy and pandas
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves the exchange to descriptors that prints and subprocesses do not use."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


def plugin_base() -> Any:
    try:
        return importlib.import_module("pgsync.plugin").Plugin
    except ImportError:
        package, module = types.ModuleType("pgsync"), types.ModuleType("pgsync.plugin")
        vars(module).update(Plugin=Plugin)
        vars(package).update(plugin=module, __path__=[])
        sys.modules.update({"pgsync": package, "pgsync.plugin": module})
        return Plugin


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith("<")]
    where = f" ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{where}"


def modules(name: str, failures: list[str]) -> Iterator[types.ModuleType]:
    """A module and all below it, in folders without __init__.py too."""
    try:
        module = importlib.import_module(name)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        failures.append(f"cannot import {name}: {describe(error)}")
        return
    yield module
    folders = list(getattr(module, "__path__", []))
    inner = {found.name for found in pkgutil.iter_modules(folders)}
    for folder in folders:
        inner.update(entry.name for entry in os.scandir(folder) if entry.is_dir())
    for part in sorted(inner - {"__pycache__"}):
        if "." not in part:
            yield from modules(f"{name}.{part}", failures)


def discover(failures: list[str]) -> dict[str, list[Any]]:
    """The plugin classes, by name."""
    base = plugin_base()
    classes: dict[str, list[Any]] = {}
    for module in modules("plugins", failures):
        for _, found in inspect.getmembers(module, inspect.isclass):
            name = getattr(found, "name", None)
            if issubclass(found, base) and isinstance(name, str):
                named = classes.setdefault(name, [])
                if found not in named:
                    named.append(found)
    return classes


def create(plugin: Any) -> Any:
    try:
        return plugin()
    except (Exception, SystemExit) as error:
        message = f"cannot create plugin {plugin.name}: {describe(error)}"
        raise StartError(message) from error


def answer(line: bytes, plugins: list[Any], codec: Codec) -> bytes:
    culprit = "reading the document for the plugins"
    try:
        call = codec.read(line)
        doc = call["doc"]
        lent_meta = "_meta" not in doc
        doc.setdefault("_meta", {})
        for plugin in plugins:
            culprit = f"plugin {plugin.name}"
            doc = plugin.transform(doc, _id=call["_id"], _index=call["_index"])
            if not doc:
                return b"null"
        if not isinstance(doc, dict):
            raise TypeError(f"transform returned a {type(doc).__name__}, not a dict")
        if lent_meta:
            doc.pop("_meta", None)
        return codec.write(doc)
    except (Exception, SystemExit) as error:  # noqa: BLE001
        summary = f"{culprit} raised {type(error).__name__}"
        rejection = json.dumps([summary, describe(error)], ensure_ascii=False)
        return rejection.encode(errors="replace")


def password(plugin: Any, key: str) -> dict[str, Any]:
    auth = create(plugin).auth
    try:
        secret = auth(key)
    except Exception as error:  # noqa: BLE001
        # Its message could hold a secret.
        return {"raised": type(error).__name__}
    if isinstance(secret, bytes):
        secret = secret.decode()
    return {"password": str(secret) if secret else None}


def start(mode: str, names: list[str]) -> tuple[dict[str, Any], list[Any]]:
    """The greeting, and the plugins to run."""
    failures: list[str] = []
    classes = discover(failures)
    if mode == "auth":
        for plugin in classes.get("Auth", []):
            if hasattr(plugin, "auth"):
                return password(plugin, names[0]), []
        return {"failures": failures}, []
    unknown = [name for name in names if name not in classes]
    if failures or unknown:
        return {"failures": failures, "unknown": unknown, "known": sorted(classes)}, []
    listed = dict.fromkeys(names)
    return {}, [create(plugin) for name in listed for plugin in classes[name]]


def main() -> None:
    calls, answers = take_pipes()
    if hasattr(sys, "set_int_max_str_digits"):
        sys.set_int_max_str_digits(0)
    try:
        greeting, plugins = start(sys.argv[1], sys.argv[2:])
    except StartError as error:
        greeting, plugins = {"failures": [str(error)]}, []
    # Python's own start-up may have printed part of a line.
    answers.write(f"\npg2search {json.dumps(greeting)}\n".encode())
    answers.flush()
    codec = Codec()
    for line in calls:
        answers.write(answer(line, plugins, codec) + b"\n")
        answers.flush()


if __name__ == "__main__":
    main()
