"""Run a chaos trial. It exits with 1 if any guarantee was broken, and then keeps its logs and data."""

import argparse
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.trial import Trial, hold


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m chaos", description=__doc__)
    for name in ("seed", "runs", "faults", "workers", "seconds", "steps_per_history"):
        parser.add_argument(
            f"--{name}".replace("_", "-"), type=int, default=getattr(Trial, name), help="default: %(default)s"
        )
    for name, what in (("kinds", "faults"), ("run_kinds", "runs")):
        kinds = getattr(Trial, name)
        parser.add_argument(
            f"--{name}".replace("_", "-"),
            nargs="+",
            choices=kinds,
            default=kinds,
            metavar="KIND",
            help=f"only these kinds of {what}: %(choices)s",
        )
    trial = Trial(**vars(parser.parse_args()))
    if min(trial.runs, trial.workers, trial.seconds, trial.steps_per_history) < 1 or trial.faults < 0:
        parser.error("--faults must be at least 0, and every other count at least 1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its processes end with it.
    home = Path(tempfile.mkdtemp(prefix="stead-chaos-"))
    print(f"Seed {trial.seed}. Logs and data are in {home}.", flush=True)
    verdict = hold(trial, home, lambda line: print(line, flush=True))
    for name, figure in verdict.figures.items():
        print(f"{name}: {figure}")
    for check, found in verdict.violations.items():
        print(f"{check}: {len(found)} violations", *found[:20], sep="\n  ")
    if not verdict.broken:
        shutil.rmtree(home)
    return 1 if verdict.broken else 0


if __name__ == "__main__":
    sys.exit(main())
