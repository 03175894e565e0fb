"""Look for cliffs: vary one thing at a time, against PyTorch, torchvision, NumPy and OpenCV.

Lists each point, from 100 microseconds up, at which a peer wins. Layout and type are among the
things varied, so peers get the very arrays that we do. A peer whose answer differs is not timed,
and the exit status is then 1.
"""

from itertools import groupby
from pathlib import Path

import cann_ops
from benchmarks import peers
from benchmarks.cases.series import GROUPS, SERIES
from benchmarks.helpers import report
from benchmarks.helpers.report import figure, milliseconds
from benchmarks.helpers.timing import ALL_THREADS, Race
from benchmarks.workloads import select

SHORTEST = 100e-6  # seconds; below this, a call's overhead matters more than its kernel
TURN = 0.005
PEERS = "pytorch", "pytorch_resampling", "plain_numpy", "opencv"
LOADER_PEERS = "pillow", "fast_image_resize"
# One short round is mostly noise, so a point that it finds close gets more.
CLOSE, SECOND_LOOK_ROUNDS = 1.3, 2


def measure(case, libraries):
    """Race one point, and return its record. Times are in seconds."""
    race = Race(case, [p for p in peers.contenders(libraries, case) if not p.prepared])

    def under(ratio):
        return any(race.ratio(p) < ratio and race.like(p).best >= SHORTEST for p in race.peers)

    race.run(1, TURN)
    if under(CLOSE):
        race.run(SECOND_LOOK_ROUNDS, TURN)
    peer = race.closest()
    return {
        "ours": (race.like(peer) if peer else race.allocating).best,
        "peer": peer.best if peer else float("nan"),
        "peer_name": peer and peer.name,
        "work": case.work(race.result),
        "unit": case.unit,
        "lost": under(1),
        "disagreeing": [peer.name for peer in race.disagreeing],
    }


def parse_arguments(parser, given):
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"GROUP or 'GROUP/SERIES', or a glob; default: all. Groups: {', '.join(GROUPS)}",
    )
    parser.add_argument("--list", action="store_true", help="print the series' names and stop")
    parser.add_argument("--plot", type=Path, metavar="DIR", help="plot time per unit of work")
    parser.add_argument("--ours-only", action="store_true", help="no peers")
    return parser.parse_args(given)


def ratio(record):
    return record["peer"] / record["ours"]


def sweep(name, libraries):
    """Return the record of each point of a series."""
    series = SERIES[name]
    peers.use_threads(libraries, series.threads or ALL_THREADS)
    curve = {point: measure(series.make(point), libraries) for point in series.points}
    ratios = ", ".join(f"{point} x{figure(ratio(record))}" for point, record in curve.items())
    report.progress(f"{name}: {ratios}")
    return curve


def plot(curves, folder):
    from benchmarks.helpers.charts import draw_sweep  # Matplotlib is slow to import

    folder.mkdir(parents=True, exist_ok=True)
    for group, names in groupby(curves, lambda name: name.partition("/")[0]):
        panels = {SERIES[name].title: curves[name] for name in names}
        draw_sweep(panels, f"{group}: {report.machine()}", folder / f"{group}.png")


def main(parser, given):
    arguments = parse_arguments(parser, given)
    names = select(SERIES, [name if "/" in name else f"{name}/*" for name in arguments.names])
    if arguments.list:
        print(*names, sep="\n")
        return
    has_loader = any(name.startswith("loader/") for name in names)
    libraries = peers.load([] if arguments.ours_only else PEERS + LOADER_PEERS * has_loader)
    curves = {name: sweep(name, libraries) for name in names}
    cann_ops.set_num_threads(ALL_THREADS)
    if arguments.plot:
        plot(curves, arguments.plot)

    count, losses, wrong = sum(map(len, curves.values())), [], []
    for name, curve in curves.items():
        for point, record in curve.items():
            wrong += [f"{peer} at {name}: {point}" for peer in record["disagreeing"]]
            if record["lost"]:
                rival = f"{record['peer_name']} {milliseconds(record['peer'])}"
                ours = milliseconds(record["ours"])
                losses.append([f"{name}: {point}", ours, rival, f"{ratio(record):.2f}"])

    print(f"{report.machine()}.")
    print(
        f"From {SHORTEST * 1e6:.0f} microseconds up, a peer wins {len(losses)} of {count} points.\n"
    )
    if losses:
        report.print_table(["Point", "Ours, ms", "Peer, ms", "Ratio"], losses)
    if wrong:
        raise SystemExit(f"Answers differ from ours: {'; '.join(wrong)}")
