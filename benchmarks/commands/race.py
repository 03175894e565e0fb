"""Race every peer that serves a row, and print the results as a Markdown table.

A row has two ratios. On the row's own arrays, a peer that takes another layout or a wider type pays
for the conversions. On the peer's layout, both sides get their arrays converted beforehand.

Ours is timed both allocating and with out=. Each peer is set against its like, and each ratio is
the lowest of these. A peer whose answer differs is not timed, and the exit status is then 1.
"""

import json
from dataclasses import replace
from itertools import zip_longest
from operator import itemgetter
from pathlib import Path

import cann_ops
from benchmarks import peers
from benchmarks.helpers import report
from benchmarks.helpers.forms import conversions, forms
from benchmarks.helpers.report import figure, milliseconds
from benchmarks.helpers.timing import Contender, Race
from benchmarks.helpers.yardsticks import plain_copy
from benchmarks.workloads import ARRAY_ROWS, ROWS, SECTIONS, select

TURN = 0.04  # seconds


def yardstick_of(row, case, race, libraries):
    """Return the row's twin, or else the yardstick that its case names, if any."""
    if row.twin:
        return Contender(row.twin, Race(ROWS[row.twin].make()).reusing.call)
    match case.yardstick:
        case "copy":
            return plain_copy(case, race.result, cann_ops.get_num_threads())
        case "fill":
            return libraries["pytorch"].plain_fill(race.result)
        case "conv2d" if libraries:
            return libraries["pytorch"].plain_convolution(case)


def races_of(case, libraries):
    """Return a race for each form that a peer takes, with that form. The case's own comes first."""
    found = list(forms(case))
    entries = {form: [] for _, form in found}
    for notes, form in found:
        # Channels in blocks, as ncnn keeps them, are nearest to our channels last.
        last = [f for f in entries if f.channels_last and f.x.dtype == form.x.dtype] or [form]
        for peer in peers.contenders(libraries, form):
            named = replace(peer, name=peers.noted(peer.name, *notes))
            entries[last[0] if "blocked" in peer.name else form].append(named)
    return {form: Race(form, each) for form, each in entries.items() if each or form is case}


def entry(peer, time, ours):
    return {"name": peer.name, "time": time, "reuses": peer.reuses, "ratio": time / ours.best}


def measure(row, libraries, rounds):
    """Race one row, and return its record. Times are in seconds."""
    case = row.make()
    races = races_of(case, libraries)
    race = races[case]
    yardstick = yardstick_of(row, case, race, libraries)
    beside = {
        form: libraries["pytorch"].copies(conversions(case, race.result, form, other.result))
        for form, other in races.items()
        if form is not case
    }
    extras = {form: [extra] if (extra := beside.get(form, yardstick)) else [] for form in races}
    for _ in zip_longest(*[r.rounds(rounds, TURN, extras[form]) for form, r in races.items()]):
        pass
    on_given, on_own = [], []
    for form, each in races.items():
        for peer in each.peers:
            on_own.append(entry(peer, peer.best, each.like(peer)))
            if not peer.prepared:
                time = peer.best + (0 if form is case else beside[form].best)
                on_given.append(entry(peer, time, race.like(peer)))
    return {
        "ours": race.allocating.best,
        "ours_out": race.reusing.best if case.takes_out else None,
        "yardstick": yardstick and {"name": yardstick.name, "time": yardstick.best},
        "peers": sorted(on_given, key=itemgetter("ratio")),
        "on_its_layout": min(on_own, key=itemgetter("ratio"), default=None),
        "disagreeing": [peer.name for each in races.values() for peer in each.disagreeing],
    }


def timed(entry):
    return f"{entry['name']} {milliseconds(entry['time'])}" if entry else ""


def our_times(record):
    return [milliseconds(time) if time else "" for time in (record["ours"], record["ours_out"])]


def summary(record):
    """Put every time of a row on one line."""
    parts = [
        "ours " + " / ".join(filter(None, our_times(record))) + " ms",
        timed(record["yardstick"]),
    ]
    parts += [f"{timed(peer)} (x{figure(peer['ratio'])})" for peer in record["peers"]]
    parts += [f"{name} DISAGREES" for name in record["disagreeing"]]
    return "; ".join(filter(None, parts))


def print_results(records):
    lines = []
    for section, rows in SECTIONS.items():
        names = [row.name for row in rows if row.name in records]
        lines += [[f"**{section}**"]] if names else []
        for name in names:
            record = records[name]
            peer = next(iter(record["peers"]), None)
            rival = timed(peer) + ("†" if peer and peer["reuses"] else "")
            ratio = f"{peer['ratio']:.2f}" if peer else ""
            yardstick = timed(record["yardstick"])
            own = record["on_its_layout"]
            on_own = [own["name"], f"{own['ratio']:.2f}"] if own else ["", ""]
            lines.append([name, *our_times(record), rival, yardstick, ratio, *on_own])
    print(f"{report.machine()}. Best times, in milliseconds.")
    print("A peer marked † reuses its output and meets our `out=`; the others allocate.")
    print("A layout or type in brackets is one that the peer converts to, within its time.")
    print("In the last two columns, both sides have their arrays converted beforehand.\n")
    header = ["Row", "Ours", "Ours, `out=`", "Fastest peer", "Yardstick", "Ratio"]
    header += ["Fastest on its own layout", "Ratio there"]
    report.print_table(header, lines)


def parse_arguments(parser, given):
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name or a glob; default: all")
    parser.add_argument(
        "--threads", type=report.positive, default=cann_ops.get_num_threads(), metavar="N"
    )
    parser.add_argument("--rounds", type=report.positive, default=5, metavar="N")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every contender's time")
    exclusive = parser.add_mutually_exclusive_group()
    exclusive.add_argument("--ours-only", action="store_true", help="no peers and no PyTorch rows")
    exclusive.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios (svg, png)")
    return parser.parse_args(given)


def main(parser, given):
    arguments = parse_arguments(parser, given)
    names = select(ARRAY_ROWS if arguments.ours_only else ROWS, arguments.rows)
    cann_ops.set_num_threads(arguments.threads)
    libraries = {} if arguments.ours_only else peers.load(peers.ALL)
    records = {}
    for number, name in enumerate(names, 1):
        peers.use_threads(libraries, ROWS[name].threads or arguments.threads)
        records[name] = measure(ROWS[name], libraries, arguments.rounds)
        report.progress(f"[{number}/{len(names)}] {name}: {summary(records[name])}")
    cann_ops.set_num_threads(arguments.threads)
    print_results(records)
    if arguments.json:
        results = {"machine": report.machine(), "rows": records}
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    if arguments.chart:
        from benchmarks.helpers.charts import draw_ratios  # Matplotlib is slow to import

        draw_ratios(records, report.machine(), arguments.chart)
    wrong = [f"{peer} on {name}" for name in names for peer in records[name]["disagreeing"]]
    if wrong:
        raise SystemExit(f"Answers differ from ours: {'; '.join(wrong)}")
