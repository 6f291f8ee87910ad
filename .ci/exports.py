#!/usr/bin/env python3
"""Checks that whatever a released crate exported still has its name and signature.

It compares rustdoc's JSON for each release with that for this checkout. An item may move to another
file or crate, or get another name there, as long as its released path still leads to it. The
comparison is strict, so a more general signature counts as a change too.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()

# Rustdoc lists these for every type, but no program on stable Rust can name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}

Json = dict[str, Any]


class Workspace:
    """The exports of all the library crates in one commit."""

    def __init__(self, cargo: list[str], target: Path) -> None:
        # A crate that has been removed must not be found through the file of an earlier run.
        for file in target.glob("doc/*.json"):
            file.unlink()
        subprocess.run(
            [*cargo, "doc", "--quiet", "--locked", "--workspace", "--lib", "--no-deps"],
            cwd=ROOT,
            env={**os.environ, "RUSTDOC": str(ROOT / ".ci/rustdoc-json")},
            check=True,
        )
        crates = {file.stem: json.loads(file.read_text()) for file in target.glob("doc/*.json")}
        if not crates:
            sys.exit(f"exports: rustdoc wrote no JSON in {target}/doc")

        # An id means something only within one crate's file, so items are keyed by their place.
        self.items: dict[str, tuple[Json, Json]] = {
            place(crate, item["id"]): (crate, item)
            for crate in crates.values()
            for item in crate["index"].values()
            if item["crate_id"] == 0 and str(item["id"]) in crate["paths"]
        }
        self.exports = sorted(
            export
            for name, crate in crates.items()
            for export in self.walk(name, place(crate, crate["root"]))
        )

    def walk(self, path: str, where: str) -> Iterator[tuple[str, str]]:
        """Yields each public path at or below `path`, with the place that it leads to."""
        yield path, where
        if where not in self.items:
            return
        crate, item = self.items[where]
        for child in members(crate, item["inner"].get("module", {}).get("items", [])):
            if use := child["inner"].get("use"):
                inner = path if use["is_glob"] else f"{path}::{use['name']}"
                found = self.walk(inner, place(crate, use["id"]))
                yield from (export for export in found if export[0] != path)
            elif child["name"]:
                yield from self.walk(f"{path}::{child['name']}", place(crate, child["id"]))

    def signatures(self, released: "Workspace") -> dict[str, Any]:
        """What a program may rely on, with each type called by its released name."""
        paths = {path for path, _ in released.exports}
        names = {where: path for path, where in self.exports if path in paths}
        signatures: dict[str, Any] = {}
        for path, where in self.exports:
            signatures[path] = names.get(where)
            if where in self.items and names.get(where) == path:
                crate, item = self.items[where]
                signatures.update(Reader(crate, names, path).read(path, item))
        return signatures


class Reader:
    """Reads the signatures of one exported item and of its members."""

    def __init__(self, crate: Json, names: dict[str, str], path: str) -> None:
        self.crate, self.names, self.path = crate, names, path

    def read(self, path: str, item: Json) -> Iterator[tuple[str, Any]]:
        [(kind, inner)] = item["inner"].items()
        if kind == "module":
            return
        if kind not in ("struct", "enum", "variant", "trait"):
            yield path, (kind, self.normalise(inner))
            return

        ids, has_private = member_ids(inner)
        parts = list(members(self.crate, ids))
        for part in parts:
            yield from self.read(f"{path}::{part['name']}", part)
        head = [inner.get(key) for key in ("generics", "bounds", "is_unsafe")]
        yield path, (kind, self.normalise(head))

        if kind == "trait":
            required = sorted(part["name"] for part in parts if not has_default(part))
            yield f"the required items of {path}", required
            if inner["is_dyn_compatible"]:
                yield f"dyn {path}", True
        elif not has_private and "non_exhaustive" not in item["attrs"]:
            # A program may build or match such a type by listing all of its members.
            yield f"the list of members of {path}", sorted(part["name"] for part in parts)

        for block in members(self.crate, inner.get("impls", []) + inner.get("implementations", [])):
            yield from self.read_impl(path, block["inner"]["impl"], kind == "trait")

    def read_impl(self, path: str, block: Json, of_trait: bool) -> Iterator[tuple[str, Any]]:
        parts = members(self.crate, block["items"])
        trait, owner = self.normalise(block["trait"]), self.normalise(block["for"])
        if not trait:
            for part in parts:
                yield f"{path}::{part['name']}", self.normalise([block["generics"], part["inner"]])
        elif not block["blanket_impl"] and not block["is_negative"]:
            is_nameable = trait.split("::")[-1] not in UNSTABLE_TRAITS
            # An impl for a type of this workspace is read with that type, if it is exported.
            if is_nameable and not (of_trait and "fanpipe" in str(owner)):
                types = [part["inner"] for part in parts if "assoc_type" in part["inner"]]
                yield f"impl {trait} for {owner}", self.normalise([block["generics"], types])

    def normalise(self, node: Any) -> Any:
        """Leaves out what may change freely: ids, parameter names and how a type is spelled."""
        match node:
            case {"resolved_path": inner}:
                return self.normalise(inner)
            case {"generic": "Self"}:
                return self.path
            case {"path": _, "id": item_id, "args": args}:
                where = place(self.crate, item_id)
                name = self.names.get(where, where.split()[-1])
                if where not in self.names and name.startswith("fanpipe"):
                    name = "an unexported fanpipe type"
                return f"{name}{self.normalise(args) or ''}"
            case {"inputs": inputs, "output": output, "is_c_variadic": _}:
                types = [(name == "self", kind) for name, kind in inputs]
                return self.normalise([types, output])
            case {"type": kind, "const": _} | {"type": kind, "value": _}:
                return self.normalise(kind)
            case dict():
                kept = (key for key in node if key != "has_body")
                return {key: self.normalise(node[key]) for key in kept}
            case list() | tuple():
                return [self.normalise(each) for each in node]
        return node


def place(crate: Json, item_id: int) -> str:
    """An item's kind and the path where it is defined, which may be a private one."""
    summary = crate["paths"][str(item_id)]
    return f"{summary['kind']} {'::'.join(summary['path'])}"


def members(crate: Json, ids: list[int | None]) -> Iterator[Json]:
    """The public ones among these items. Rustdoc leaves the others out of its index."""
    return (crate["index"][str(each)] for each in ids if str(each) in crate["index"])


def member_ids(inner: Json) -> tuple[list[int | None], bool]:
    """The fields, variants or trait items of a type, and whether it also has private ones."""
    match inner:
        case {"variants": ids, "has_stripped_variants": has_private}:
            return ids, has_private
        case {"kind": {"plain": named} | {"struct": named}}:
            return named["fields"], named["has_stripped_fields"]
        case {"kind": {"tuple": ids}}:
            return ids, None in ids
    return inner.get("items", []), False


def has_default(trait_item: Json) -> bool:
    [(kind, inner)] = trait_item["inner"].items()
    return bool(inner[{"function": "has_body", "assoc_const": "value"}.get(kind, "type")])


def main() -> int:
    today = Workspace(["cargo"], TARGET)
    failed = False
    for commit in (ROOT / "tests/release/commits.txt").read_text().split():
        cargo = [str(ROOT / ".ci/cargo-in-release"), commit]
        released = Workspace(cargo, TARGET / "releases" / commit / "target")
        old, new = released.signatures(released), today.signatures(released)
        broken = [name for name in old if name not in new or new[name] != old[name]]
        for name in broken:
            if name in new:
                print(f"changed: {name}\n    was: {old[name]}\n    now: {new[name]}")
            else:
                print(f"missing: {name}")
        print(f"{len(old) - len(broken)} of the {len(old)} signatures of {commit} are kept.")
        failed |= bool(broken)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
