"""Whom a text is for. Every reader gets the findings, and only the reporter gets the advice about them."""

import enum

from kit.model.remark import Note


class Audience(enum.Enum):
    # Whoever ran the kit, in a terminal or a notebook.
    REPORTER = enum.auto()
    # Whoever reads the comment or the report on a ticket.
    MAINTAINER = enum.auto()

    def told(self, note: Note) -> str:
        return str(note) if self is Audience.REPORTER or isinstance(note, str) else note.finding
