"""Every test here that takes `release` runs once for each release. `make upgrade-test` runs them."""

import pytest

from tests.upgrade import releases
from tests.upgrade.deployment import LOGS

pytest.register_assert_rewrite("tests.upgrade.tenant")


@pytest.fixture(scope="session", params=releases.RELEASES, ids=lambda commit: commit[:7])
def release(request):
    return releases.install(request.param)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Add the end of each process's output to the report of a failure."""
    report = yield
    if report.failed:
        for log in LOGS:
            report.sections.append((str(log), log.read_text()[-3000:]))
    return report
