"""Takes a file of tests/e2e or the path of a folder of tests, and perhaps words that pick tests by name.
It runs them, and closes with the line that the other suites print."""

import sys
import unittest

from .project import TOP


def main(place: str, *words: str) -> None:
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in words] or None
    tests = loader.discover(str(TOP / place)) if "/" in place else loader.discover(str(TOP / "tests/e2e"), place)
    result = unittest.TextTestRunner(sys.stdout).run(tests)
    failed = len(result.failures) + len(result.errors) + len(result.unexpectedSuccesses)
    skipped = len(result.skipped) + len(result.expectedFailures)
    # Subtests and class fixtures can fail or skip without counting as a test that ran.
    print(f"{max(result.testsRun - failed - skipped, 0)} passed, {failed} failed, {skipped} skipped")
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main(*sys.argv[1:])
