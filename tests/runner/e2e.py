"""Runs the file of tests/e2e that it is given, and closes with the line that the other suites print."""

import sys
import unittest

from .project import TOP


def main() -> None:
    tests = unittest.defaultTestLoader.discover(str(TOP / "tests/e2e"), sys.argv[1])
    result = unittest.TextTestRunner(sys.stdout).run(tests)
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    skipped = len(result.skipped)
    # Subtests and class fixtures can fail or skip without counting as a test that ran.
    print(f"{max(result.testsRun - failed - skipped, 0)} passed, {failed} failed, {skipped} skipped")
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main()
