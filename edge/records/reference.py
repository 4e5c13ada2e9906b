"""The manual's channel page, made from the channel table."""

from edge.records.channels import BY_UNIT, QUALITY_MEANINGS, TABLE, Channel


def _row(entry: Channel) -> str:
    name = entry.name.replace("*", "<name>")
    if entry.labels:
        return f"| `{name}` | | {', '.join(entry.labels)} | | {entry.description} |"
    resolution = f"{10**-entry.decimals:.{entry.decimals}f}"
    return f"| `{name}` | {entry.unit} | {entry.low:g} to {entry.high:g} | {resolution} | {entry.description} |"


def page() -> str:
    usual_s = min(entry.max_age_s for entry in TABLE)
    longer = ", ".join(f"`{entry.name}`: {entry.max_age_s} s" for entry in TABLE if entry.max_age_s != usual_s)
    lines = [
        "# Channels",
        "",
        f"A reading outside its range is unknown, and so is one older than {usual_s} s ({longer}).",
        "`<name>` is a shaft, a meter, an engine or a tank.",
        "",
        "| Channel | Unit | Range | Resolution | |",
        "|---|---|---|---|---|",
        *map(_row, TABLE),
        "",
        "## Named channels",
        "",
        "The config can [name any other reading](other-readings.md#named-channels). Its name ends in its unit.",
        "The longest ending that fits decides, here and in the table above.",
        "",
        "| Channel | Unit | Range | Resolution | |",
        "|---|---|---|---|---|",
        *map(_row, BY_UNIT),
        "",
        "## Quality",
        "",
        "Each value carries one of these, to `quality.csv` and to shore. Where several apply, the highest is kept.",
        "",
        "| Code | Name | |",
        "|---|---|---|",
        *(f"| {code.value} | {code.name.lower()} | {meaning} |" for code, meaning in QUALITY_MEANINGS.items()),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page())
