"""A program that follows a release's manual keeps working.

A line leaves a file in released/ only together with its upgrade step in CHANGELOG.md.
"""

import json
from pathlib import Path

import pytest
from surface import facts

RELEASES = sorted(Path(__file__).with_name("released").glob("*.json"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_every_documented_command_flag_and_name_is_still_there(release):
    released = set(json.loads(release.read_text(encoding="utf-8")))
    assert len(released) > 300
    assert released - set(facts()) == set()
