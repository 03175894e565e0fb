"""cann_ops's benchmarks. Each command has a --help of its own."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import cann_ops

# What each command measures, and the arguments of a brief run that needs no peers.
COMMANDS = {
    "race": ("each row against the fastest peer", "*3x3 layout-* turns-32 --ours-only --rounds 1"),
    "compare": ("each row in two builds of cann_ops", "{this_build} pack-rgba --bits"),
    "sweep": ("cliffs, with one thing varied at a time", "pack/type --ours-only"),
    "limits": ("memory, growth, tiny calls, long axes, holes and threads", "holes import"),
    "accuracy": ("the error against float64", "float16"),
    "programs": ("programs with and without the switch", "nilearn --rounds 1 --repeats 1"),
    "promise": ("random calls with and without the switch", "scipy --calls 9 --rounds 1"),
    "sharing": ("two programs on two cores", "warp-224 --rounds 1"),
    "out-of-core": ("Dask, on volumes larger than memory", "--scale 0.125 --ours-only"),
}


def smoke():
    this_build = Path(cann_ops.__file__).parents[1]
    for name, (_, brief) in COMMANDS.items():
        print(f"## {name}\n", flush=True)
        words = [word.format(this_build=this_build) for word in brief.split()]
        if subprocess.run([sys.executable, "-m", "benchmarks", name, *words]).returncode:
            sys.exit(f"{name} failed")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, _) in COMMANDS.items():
        commands.add_parser(name, help=summary, add_help=False)
    commands.add_parser("smoke", help="each of these briefly, without the peers")
    name = parser.parse_args(sys.argv[1:2]).command
    if name == "smoke":
        smoke()
        return
    module = import_module(f"benchmarks.commands.{name.replace('-', '_')}")
    module.main(
        argparse.ArgumentParser(f"{parser.prog} {name}", description=module.__doc__), sys.argv[2:]
    )


if __name__ == "__main__":
    main()
