"""Loads once, then runs the tests when asked. It stands for whatever is slow to start."""

import sys
import unittest
from pathlib import Path

Path("/run/ready").write_text("ready\n")
Path("/run/go").read_text()
sys.dont_write_bytecode = True
result = unittest.TextTestRunner().run(unittest.defaultTestLoader.discover("."))
Path("/run/verdict").write_text("passes\n" if result.wasSuccessful() else "fails\n")
