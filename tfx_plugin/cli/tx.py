import click


@click.command()
def tx() -> None: ...
