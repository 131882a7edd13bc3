"""What a user can say about a data file."""

from pydantic import BaseModel, ConfigDict, Field, field_validator


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text_column: str | None = Field(
        default=None, description="column that holds the text; several, with commas, are joined"
    )
    label_column: str | None = Field(default=None, description="column that holds the label")
    id_column: str | None = Field(default=None, description="column that holds the id (default: id, or the row number)")
    fake_label: str | None = Field(default=None, description="label that means fake, such as 1; several with commas")
    real_label: str | None = Field(default=None, description="labels that mean real, where the file has more than two")
    encoding: str | None = Field(default=None, description="encoding of text files that are not UTF-8, such as cp1252")
    sheet: str | None = Field(default=None, description="sheet to read in an Excel workbook")

    @field_validator("fake_label", "real_label", "sheet", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        """TOML and Python callers write `fake_label = 1`, or a list."""
        if isinstance(value, list | tuple):
            return ",".join(map(str, value))
        return str(value) if isinstance(value, int | float) else value
