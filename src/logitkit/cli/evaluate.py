from logitkit.cli.commands import Reading


def evaluate(file: str, *, reading: Reading) -> None:
    """X."""
    from logitkit.files import open_table

    print(open_table(file, **reading).header)
