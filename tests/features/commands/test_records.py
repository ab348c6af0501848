"""The records that a command's processes leave."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from kit.worker.commands.child import RECORD_SUFFIX, Record
from kit.worker.commands.command import Command


def test_a_record_that_appears_after_a_newer_one_is_read_and_takes_its_place(tmp_path, monkeypatch):
    monkeypatch.setenv("KIT_SIDE_FOLDER", str(tmp_path))
    command = Command(SimpleNamespace(command="true", arguments=()), {})
    for rank, written in [(1, 20), (0, 10), (2, 20)]:
        path = Path(command.folder, f"{rank}{RECORD_SUFFIX}")
        path.write_text(json.dumps(Record(rank, None, None)))
        os.utime(path, (written, written))
        command._read_records()
    assert [record.state for record in command.records] == [0, 1, 2]
