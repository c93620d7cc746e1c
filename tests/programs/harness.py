"""Runs the program that the environment variable PROGRAM names, in a temporary directory."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path


class ProgramTest(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name):
        return (self.directory / name).read_bytes()

    def start(self, arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([os.environ["PROGRAM"], *arguments.split()], cwd=self.directory, **(pipes | options))

    def result(self, arguments):
        process = self.start(arguments + " --json")
        output, errors = process.communicate()
        self.assertEqual(process.returncode, 0, errors)
        self.assertEqual(output.count("\n"), 1)
        return json.loads(output)

    def refused(self, arguments, words, **options):
        process = self.start(arguments, **options)
        errors = process.communicate()[1]
        self.assertGreater(process.returncode, 0, arguments)
        self.assertIn(words, errors)

    def assert_reports_full_disk(self, arguments):
        with open("/dev/full", "w") as full:
            self.refused(arguments, "cannot write to standard output", stdout=full)

    def shared_data(self, name):
        if not os.environ.get("VRNN_DATA_DIR"):
            self.skipTest("VRNN_DATA_DIR is not set")
        (self.directory / name).symlink_to(Path(os.environ["VRNN_DATA_DIR"]) / "data" / name)
