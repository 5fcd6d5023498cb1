import click


@click.command()
def refine() -> None: ...
