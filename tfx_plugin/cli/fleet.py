import click


@click.command()
def fleet() -> None: ...
