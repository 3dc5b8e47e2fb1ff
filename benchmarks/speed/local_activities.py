"""An experiment, and no part of Stead: its own worker and ledger, with some activities run as local ones.

Usage: python -m benchmarks.speed.local_activities NAME,NAME worker ...
"""

import sys
from datetime import timedelta

from temporalio import workflow

from stead.cli import main
from stead.workflows import activities

_LOCAL = sys.argv.pop(1).split(",")
_start_regular = activities._start


def _start(name, argument, result, summary):
    if name not in _LOCAL:
        return _start_regular(name, argument, result, summary)
    options = {"start_to_close_timeout": timedelta(days=2), "retry_policy": activities._RETRY}
    return workflow.start_local_activity(name, argument, result_type=result, summary=summary, **options)


activities._start = _start
main()
