"""Usage: python -m benchmarks.gateway latency | conformance NODE_FOLDER | clients NODE_FOLDER PYTHON"""

import sys
import tempfile
from pathlib import Path

from benchmarks.gateway import clients, conformance, latency
from chaos.cluster import Cluster

PARTS = {("latency", 0): latency.measure, ("conformance", 1): conformance.run, ("clients", 2): clients.show}


def main() -> None:
    name, *paths = sys.argv[1:] or [""]
    part = PARTS.get((name, len(paths)))
    if part is None:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory(prefix="stead-gateway-") as home, Cluster(Path(home)) as cluster:
        part(cluster, *(Path(path).absolute() for path in paths))


main()
