"""The C unit tests, built with AddressSanitizer and UndefinedBehaviorSanitizer."""

import subprocess

from command import BUILD


def test_units():
    done = subprocess.run([BUILD / "unit-tests"], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[       OK ]" in done.stdout
