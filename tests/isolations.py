"""The kinds of sandbox. Each is shared, so that it is tried once for each test process."""

import shutil

import pytest

from stead.sandbox import GVisor
from stead.sandbox.bubblewrap import Bubblewrap

BUBBLEWRAP = Bubblewrap()
GVISOR = GVisor()
needs_runsc = pytest.mark.skipif(not shutil.which("runsc"), reason="needs gVisor's runsc, as from apt")
ISOLATIONS = [pytest.param(BUBBLEWRAP, id="bubblewrap"), pytest.param(GVISOR, id="gvisor", marks=needs_runsc)]
