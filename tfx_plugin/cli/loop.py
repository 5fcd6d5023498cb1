import click


@click.command()
def loop() -> None: ...
