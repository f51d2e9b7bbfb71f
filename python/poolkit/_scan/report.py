"""Turns graphs into the report: its data, and its text."""

import contextlib
import textwrap
from typing import Any

from poolkit._core import Error
from poolkit._report import Report
from poolkit._scan import pairing, shapes
from poolkit._scan.compare import compare, pad_text
from poolkit._scan.graph import Graph, Pool

_Entry = dict[str, Any]


def make_report(graph: Graph, to: str | None, port: Graph | None) -> Report:
    report = Report(dialect=graph.dialect, layers=[], differences=[], notes=list(graph.notes))
    for pool in graph.pools:
        entry = _describe(pool)
        if to is not None:
            entry |= _translation(pool, to)
        report["layers"].append(entry)
    if port is not None:
        report["notes"] += [f"in the port, {note}" for note in port.notes]
        report["differences"] = _differences(graph, port, report["notes"])
        report["same"] = not report["differences"]
    lines = []
    if port is None or to is not None:
        lines += _listing(report["layers"], to)
    if port is not None:
        lines += _comparison(report["differences"], len(graph.pools), len(port.pools))
    lines += [_line("note", note) for note in report["notes"]]
    report._text = "\n".join(lines)
    return report


def _describe(pool: Pool) -> _Entry:
    found = pool.explanation or {}
    entry = {
        "name": pool.name,
        "layer": _layer_text(pool),
        "axis_order": found.get("axis_order"),
        "input_shape": pool.shape and list(pool.shape),
        "output_shape": pool.output_shape and list(pool.output_shape),
        "pad": None,
        "defects": found.get("defects", []),
        "problem": pool.problem,
    }
    if pool.pad:
        entry["pad"] = {"text": pad_text(pool.pad), "in_layer": pool.holds_pad}
    return entry


def _layer_text(pool: Pool) -> str | None:
    """poolkit's own layers have many arguments, so those that change nothing are left out."""
    if pool.layer and pool.explanation and pool.layer.name.startswith("poolkit."):
        with contextlib.suppress(Error):  # an empty array has no translation
            short = pool.layer.translate("poolkit", pool.explanation["input_shape"])
            if short["any_size"]:
                return str(short["layer"])
    return pool.layer.text if pool.layer else None


def _translation(pool: Pool, to: str) -> _Entry:
    """With unknown sizes, the answer is one that holds at every size."""
    found: _Entry = {}
    is_padding_known = pool.source.pad is None or pool.source.pad.pairs is not None
    if pool.layer and pool.shape and is_padding_known:
        shape = pool.explanation["input_shape"] if pool.explanation else pool.shape
        try:
            found = dict(pool.layer.translate(to, shape))
        except Error as refusal:
            found = {"differences": [str(refusal)]}
    return {
        "exact": bool(found.get("exact")),
        "code": found.get("code") or found.get("function"),
        "translation": found or None,
    }


def _differences(graph: Graph, port: Graph, notes: list[str]) -> list[_Entry]:
    compared = [graph.pools, port.pools]
    # A pool of constants that only one model has is folded in the other, or counts cells.
    if not all(any(pool.is_constant for pool in side) for side in compared):
        compared = [[pool for pool in side if not pool.is_constant] for side in compared]
    pairs = pairing.pair_up(*compared)
    place: dict[Pool, float] = {pool: index for index, pool in enumerate(graph.pools)}
    found: list[tuple[float, _Entry]] = []

    def add(kind: str, pool: Pool | None, other: Pool | None, reasons: list[str]) -> None:
        named = pool or other
        assert named
        entry: _Entry = {"name": named.name, "kind": kind, "reason": "; ".join(reasons)}
        entry |= {"reasons": reasons, "instead": None, "translation": None}
        entry |= {"original": pool and _describe(pool), "port": other and _describe(other)}
        if pool and kind in ("differs", "missing"):
            fix = _translation(pool, port.dialect)
            entry |= {"instead": fix["code"], "translation": fix["translation"]}
        found.append((place[named], entry))

    partners, last = {b: a for a, b in pairs}, -1.0
    for pool in port.pools:
        last = place[partners[pool]] if pool in partners else last
        place[pool] = last + 0.5
    blamed = port_blamed = 0
    for pool in pairing.unmatched(graph.pools, dict(pairs)):
        blamed |= pool.bit
        reason = pool.problem or "the port has no pool in its place"
        add("unknown" if pool.problem else "missing", pool, None, [reason])
    for pool in pairing.unmatched(port.pools, partners):
        port_blamed |= pool.bit
        reason = pool.problem or "the original has no pool in its place"
        add("unknown" if pool.problem else "extra", None, pool, [reason])
    for pool, other in pairs:
        if pool.problem or other.problem:
            sides = (("original", pool.problem), ("port", other.problem))
            add("unknown", pool, other, [f"in the {side}, {why}" for side, why in sides if why])
            blamed |= pool.bit
            continue
        verdict = compare(pool, other)
        notes += [f"{pool.name}: {note}" for note in verdict.notes]
        is_inherited = pool.source.upstream & blamed or other.source.upstream & port_blamed
        if verdict.sizes and not is_inherited:
            add("input", pool, other, [verdict.sizes, *verdict.reasons])
        elif verdict.reasons:
            add("differs", pool, other, verdict.reasons)
        if verdict.reasons or verdict.sizes:
            blamed |= pool.bit
    return [entry for _, entry in sorted(found, key=lambda item: item[0])]


def _printable(text: str) -> str:
    """Names come from the file, and must not move the terminal's cursor or fake a line."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _line(label: str, text: str) -> str:
    return f"{label:<12}{_printable(text)}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _heading(entry: _Entry) -> str:
    sizes = f"{shapes.text(entry['input_shape'])} -> {shapes.text(entry['output_shape'])}"
    return f"{entry['name']}: {sizes}"


def _layer_lines(entry: _Entry, label: str) -> list[str]:
    lines = [_line(label, entry["layer"])] if entry["layer"] else []
    if pad := entry["pad"]:
        where = "the layer includes the" if pad["in_layer"] else "before the layer, keep the"
        lines.append(_line("  pad", f"{where} {pad['text']}"))
    return lines


def _code_lines(label: str, translation: _Entry | None) -> list[str]:
    found = translation or {}
    if found.get("code"):
        only = "" if found["any_size"] else "  # for this size"
        lines = [_line(label, found["code"] + only)]
    elif found.get("function"):
        lines = [_line(label, "a recipe:"), textwrap.indent(found["function"].rstrip(), " " * 12)]
    elif found.get("recipe"):  # for a target that is not written in code
        lines = [_line(label, "a recipe:")]
        for number, step in enumerate(found["recipe"], 1):
            details = ", ".join(f"{key}={value}" for key, value in step.items() if key != "op")
            lines.append(_line("", f"{number}. " + step.get("code", f"{step['op']}({details})")))
    else:
        lines = [_line(label, "no equal layer or recipe was found")]
    return lines + [_line("  note", note) for note in found.get("differences", [])]


def _listing(layers: list[_Entry], to: str | None) -> list[str]:
    lines = []
    for number, entry in enumerate(layers, 1):
        lines += [_printable(f"{number}. {_heading(entry)}"), *_layer_lines(entry, "  layer")]
        lines += [_line("  defect", defect) for defect in entry["defects"]]
        if entry["problem"]:
            lines.append(_line("  problem", entry["problem"]))
        if to is not None and entry["translation"]:
            lines += _code_lines(f"  {to} ", entry["translation"])
        lines.append("")
    summary = _count(len(layers), "pool")
    if problems := sum(entry["problem"] is not None for entry in layers):
        summary += f", {problems} of them not understood"
    if to is not None:
        exact = sum(entry["exact"] for entry in layers)
        recipes = sum(bool((entry["translation"] or {}).get("recipe")) for entry in layers)
        summary += f". To {to}: {exact} with an equal layer, {recipes} with a recipe"
        if neither := len(layers) - exact - recipes:
            summary += f", {neither} with neither"
    return [*lines, summary]


def _comparison(differences: list[_Entry], pools: int, port_pools: int) -> list[str]:
    lines = []
    for entry in differences:
        for side in ("original", "port"):
            if entry[side]:
                lines += [_line(side, _heading(entry[side])), *_layer_lines(entry[side], "")]
        label = "unknown" if entry["kind"] == "unknown" else "because"
        lines += [_line(label, reason) for reason in entry["reasons"]]
        if entry["translation"]:
            lines += _code_lines("write", entry["translation"])
        lines.append("")
    unknown = sum(entry["kind"] == "unknown" for entry in differences)
    verdicts = [_count(len(differences) - unknown, "difference")] if differences else ["same"]
    verdicts += [f"{unknown} not compared"] if unknown else []
    return [*lines, f"{', '.join(verdicts)}: {_count(pools, 'pool')} against {port_pools}"]
