"""Measures a gateway from outside. See benchmarks/results/gateway.md."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.gateway import clients, conformance, latency
from chaos.cluster import Cluster


def absolute(path: str) -> Path:
    return Path(path).absolute()


parser = argparse.ArgumentParser("python -m benchmarks.gateway", description=__doc__)
parts = parser.add_subparsers(dest="part", required=True)
parts.add_parser("latency").add_argument("calls", type=int, nargs="?", default=300)
parts.add_parser("conformance").add_argument("node_folder", type=absolute)
others = parts.add_parser("clients")
others.add_argument("node_folder", type=absolute)
others.add_argument("python", type=absolute)
asked = vars(parser.parse_args())
part = {"latency": latency.measure, "conformance": conformance.run, "clients": clients.show}[asked.pop("part")]
with tempfile.TemporaryDirectory(prefix="stead-gateway-") as home, Cluster(Path(home)) as cluster:
    part(cluster, *asked.values())
