"""The tutorials, followed from the checkout."""

import pytest

from tutorials import follow


@pytest.mark.parametrize("name", [pytest.param("program", marks=pytest.mark.full), "c", "kernel"])
def test_a_tutorial_prints_what_it_shows(installed, name):
    follow(installed, name)
