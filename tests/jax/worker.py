"""Runs the tests of one of JAX's files for suite.py, which outlives a crash or a hang here.

    worker.py FILE DESCRIPTOR

Standard input has a JSON object that says which tests to run. Events go to the descriptor, one JSON
object a line.
"""

import faulthandler
import importlib.util
import json
import os
import re
import signal
import sys
import unittest
from pathlib import Path


def flatten(suite):
    for item in suite:
        yield from flatten(item) if isinstance(item, unittest.TestSuite) else [item]


def name_of(test):
    return f"{type(test).__name__}.{test._testMethodName}"


class Reporter(unittest.TestResult):
    def __init__(self, send):
        super().__init__()
        self.send, self.running, self.outcome = send, None, None

    def startTest(self, test):
        self.running, self.outcome = test, ("passed", "")
        self.send(started=name_of(test))

    def stopTest(self, test):
        self.running = None
        self.send(ended=name_of(test), outcome=self.outcome[0], detail=self.outcome[1])

    def addFailure(self, test, error):
        self.outcome = ("failed", self._exc_info_to_string(error, test))
        if not self.running:  # setting up a class or the module has failed
            self.send(ended=str(test), outcome="failed", detail=self.outcome[1])

    addError = addFailure

    def addSubTest(self, test, subtest, error):
        if error:
            self.addFailure(test, error)

    def addSkip(self, test, reason):
        if test is self.running and self.outcome[0] == "passed":
            self.outcome = ("skipped", reason)


def load(path):
    import jax
    from absl import flags
    from absl.testing import absltest
    from jax._src import test_util

    sys.argv = [str(path)]
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    jax.config.parse_flags_with_absl()
    flags.FLAGS([str(path), "--jax_test_dut=cpu"])  # the same tests as on XLA's CPU
    jax.config.complete_absl_config(flags)
    os.makedirs(absltest.TEST_TMPDIR.value, exist_ok=True)
    spec.loader.exec_module(module)
    return flatten(test_util.JaxTestLoader().loadTestsFromModule(module))


def main():
    path, events = Path(sys.argv[1]), os.fdopen(int(sys.argv[2]), "w")
    job = json.load(sys.stdin)
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)

    def send(**event):
        print(json.dumps(event), file=events, flush=True)

    def is_wanted(name):
        is_listed = job["only"] is None or name in job["only"]
        return is_listed and name not in done and re.search(job["pattern"], name)

    done = set(job["done"])
    tests = [test for test in load(path) if is_wanted(name_of(test))]
    unittest.TestSuite(tests).run(Reporter(send))


if __name__ == "__main__":
    main()
