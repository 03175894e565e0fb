"""Look for cliffs: vary one thing at a time, against PyTorch, torchvision and NumPy.

Lists each point, from 100 microseconds up, at which a peer wins. Layout and type are among the
things varied, so peers get the very arrays that we do. A peer whose answer differs is not timed,
and the exit status is then 1.
"""

import argparse
from pathlib import Path

from benchmarks import peers, report
from benchmarks.charts import draw_sweep
from benchmarks.report import milliseconds
from benchmarks.series import GROUPS
from benchmarks.timing import Race
from benchmarks.workloads import select

SHORTEST = 100e-6  # seconds; below this, a call's overhead matters more than its kernel
ROUNDS, TURN = 2, 0.005
SECOND_LOOK_ROUNDS = 4


def measure(case, libraries):
    """Race one point, and return its record. Times are in seconds."""
    race = Race(case, peers.contenders(libraries, case))

    def lost():
        return any(race.ratio(p) < 1 and race.like(p).best >= SHORTEST for p in race.peers)

    race.run(ROUNDS, TURN)
    if lost():  # so short a race is easily lost to noise
        race.run(SECOND_LOOK_ROUNDS, 2 * TURN)
    peer = race.closest()
    return {
        "ours": (race.like(peer) if peer else race.allocating).best,
        "peer": peer.best if peer else float("nan"),
        "peer_name": peer and peer.name,
        "work": case.work(race.result),
        "unit": case.unit,
        "lost": lost(),
        "disagreeing": [peer.name for peer in race.disagreeing],
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of: {', '.join(GROUPS)}")
    parser.add_argument("--plot", type=Path, metavar="DIR", help="plot time per unit of work")
    arguments = parser.parse_args()
    groups = select(GROUPS, arguments.groups)
    libraries = peers.load(["pytorch", "pytorch_resampling", "plain_numpy"])

    count, losses, wrong = 0, [], []
    for group in groups:
        curves = {}
        for series in GROUPS[group]:
            curve = {point: measure(series.make(point), libraries) for point in series.points}
            curves[series.title] = curve
            count += len(curve)
            ratios = {point: record["peer"] / record["ours"] for point, record in curve.items()}
            worst = min(ratios, key=ratios.get)
            report.progress(f"{group}, {series.title}: lowest ratio {ratios[worst]:.2f} at {worst}")
            for point, record in curve.items():
                where = f"{group}, {series.title}: {point}"
                wrong += [f"{name} at {where}" for name in record["disagreeing"]]
                if record["lost"]:
                    rival = f"{record['peer_name']} {milliseconds(record['peer'])}"
                    ours = milliseconds(record["ours"])
                    losses.append([where, ours, rival, f"{ratios[point]:.2f}"])
        if arguments.plot:
            arguments.plot.mkdir(parents=True, exist_ok=True)
            draw_sweep(curves, f"{group}: {report.machine()}", arguments.plot / f"{group}.png")

    print(f"{report.machine()}.")
    print(
        f"From {SHORTEST * 1e6:.0f} microseconds up, a peer wins {len(losses)} of {count} points.\n"
    )
    if losses:
        report.print_table(["Point", "Ours, ms", "Peer, ms", "Ratio"], losses)
    if wrong:
        raise SystemExit(f"Answers differ from ours: {'; '.join(wrong)}")


if __name__ == "__main__":
    main()
