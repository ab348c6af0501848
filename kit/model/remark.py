"""What the kit found, kept apart from its advice about that."""

from pydantic import BaseModel, ConfigDict


class Remark(BaseModel):
    """The finding is for every reader. The advice is only for whoever ran the kit, and stays off a ticket."""

    model_config = ConfigDict(frozen=True)

    finding: str
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.finding} {self.advice}".strip()


# A note that gives no advice is plain text.
Note = str | Remark
