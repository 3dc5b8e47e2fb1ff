import re

from stead.core.errors import SteadError
from stead.local.restarts import Restarter
from stead.local.service import Service


class Hopeless(Service):
    def launch(self):
        raise SteadError("Its port is taken.")

    def is_ready(self):
        return False


def test_child_that_keeps_failing_is_tried_ever_more_slowly(tmp_path, capsys):
    now = 0.0
    restarter = Restarter(Hopeless("It", tmp_path / "record", tmp_path / "log"), clock=lambda: now)
    while now < 70:
        restarter.tend()
        now += 0.25
    assert re.findall(r"again in (\S+) s", capsys.readouterr().err) == ["0.5", "1", "2", "4", "8", "16", "30", "30"]
