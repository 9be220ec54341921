"""A scratch folder for each test, and releases whose bib is a shell script."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import archive
import release


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="bib scripts ")))
        self.dist = self.root / "dist"

    def make_release(self, script: str | None = None) -> None:
        for target in release.PLATFORMS:
            program = f"#!/bin/sh\n{script or f'echo bib for {target}'}\n"
            archive.write(self.dist, target, program.encode(), release.this_commit())

    def assert_fails(self, finished: subprocess.CompletedProcess[str], cause: str) -> None:
        self.assertEqual(finished.returncode, 1, finished)
        self.assertIn(cause, finished.stderr)
        self.assertIn("hint: ", finished.stderr)
