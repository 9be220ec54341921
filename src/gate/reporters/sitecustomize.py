"""Python imports this when a check starts it. It has unittest report every test into $BIB_REPORTS.

It must work on any Python that a project may use, and import nothing that changes how the tests behave.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def report_from(result_class: Any) -> None:
    start_run, start_test, stop_run = result_class.startTestRun, result_class.startTest, result_class.stopTestRun

    def start_reporting(result: Any) -> None:
        # Only a runner's result has a stream. Runners that the tests themselves start find the variable gone.
        if hasattr(result, "stream") and "BIB_REPORTS" in os.environ and "PYTEST_CURRENT_TEST" not in os.environ:
            result.bib_folder, result.bib_started, result.failfast = os.environ.pop("BIB_REPORTS"), [], False
        start_run(result)

    def note_test(result: Any, test: Any) -> None:
        getattr(result, "bib_started", []).append(test.id())
        start_test(result, test)

    def finish_reporting(result: Any) -> None:
        stop_run(result)
        if hasattr(result, "bib_folder"):
            write_report(result)
            os.environ["BIB_REPORTS"] = result.bib_folder

    result_class.startTestRun = start_reporting
    result_class.startTest = note_test
    result_class.stopTestRun = finish_reporting


def write_report(result: Any) -> None:
    import json
    import tempfile

    outcomes = dict.fromkeys(result.bib_started, ("passed", ""))
    outcomes.update((test.id(), ("skipped", "")) for test, _ in result.skipped + result.expectedFailures)
    outcomes.update((test.id(), ("failed", "It was expected to fail.")) for test in result.unexpectedSuccesses)
    outcomes.update((test.id(), ("failed", trace)) for test, trace in result.failures + result.errors)
    descriptor, _ = tempfile.mkstemp(".jsonl", "python-", result.bib_folder)
    with os.fdopen(descriptor, "w") as report:
        for test, (status, message) in outcomes.items():
            # A subtest has its parameters after a space.
            method, space, parameters = test.partition(" ")
            suite, _, name = method.rpartition(".")
            line = {"name": [suite, name + space + parameters], "status": status, "message": message}
            print(json.dumps(line), file=report)


class WaitForUnittest:
    """An import hook that finds nothing. unittest imports `case` just after the module that it needs."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "unittest.case":
            report_from(sys.modules["unittest.result"].TestResult)


# pytest puts this in its report's name, so that two runs in one check do not share a file.
os.environ["BIB_PYTHON_RUN"] = os.urandom(4).hex()
if "PYTEST_CURRENT_TEST" in os.environ:
    # A pytest that a test starts may be meant to fail. It loses bib's options, of which this is the last.
    os.environ["PYTEST_ADDOPTS"] = os.environ.get("PYTEST_ADDOPTS", "").rpartition("--maxfail=0")[2]
sys.meta_path.insert(0, WaitForUnittest())

# The installation's own `sitecustomize`, which this one hides, runs too.
sys.path[:] = [folder for folder in sys.path if not __file__.startswith(folder + os.sep + "sitecustomize")]
this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = this_module
