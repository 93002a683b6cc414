"""`spanfold delete`, `retention`, `purge`, `remap`, `backup` and `restore`."""

from typing import BinaryIO

import click

from spanfold.cli.connecting import with_client
from spanfold.cli.terminal import plain, progress_bar, written_whole
from spanfold.client import Client, segment
from spanfold.config.settings import load_settings
from spanfold.display.units import counted
from spanfold.server.start import restore_into

_PATHS = {
    "run": "/traces/{}",
    "session": "/sessions/{}",
    "agent": "/agents/{}/traces",
    "user": "/users/{}/traces",
}


@click.command()
@click.argument("what", type=click.Choice(list(_PATHS)))
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@with_client()
def delete(client: Client, what: str, name: str, yes: bool) -> None:
    """Delete a run by its id, or all the runs of a session, an agent or a user. It cannot be undone."""
    if not yes:
        click.confirm(
            plain(f"Delete {'the' if what == 'run' else 'every run of the'} {what} {name} for good?"),
            abort=True,
        )
    click.echo(
        f"Deleted {counted(client.api('DELETE', _PATHS[what].format(segment(name)))['deleted'], 'runs')}."
    )


@click.command()
@click.argument("days", required=False)
@with_client()
def retention(client: Client, days: str | None) -> None:
    """Show how long the workspace keeps runs, or set it to a number of DAYS or to `forever`."""
    reply = (
        client.api("PUT", "/retention", json={"days": None if days == "forever" else days})
        if days
        else client.get("/retention")
    )
    click.echo(
        f"Runs are kept for {reply['days']:g} days from their arrival."
        if reply["days"]
        else "Runs are kept forever."
    )


@click.command()
@with_client(workspace_option=False)
def purge(client: Client) -> None:
    """Remove deleted and expired runs from the disk now, without waiting for the next purge."""
    damaged = client.api("POST", "/purge", timeout=None)["damaged_parts"]
    rest = f", but for {counted(damaged, 'damaged parts')} that the server's log names" if damaged else ""
    click.echo(f"Purged{rest}.")


@click.command()
@with_client()
def remap(client: Client) -> None:
    """Rebuild runs from their stored records, with today's mapping and prices. The server goes on serving."""
    records, changed, after = 0, 0, None
    with progress_bar() as progress:
        task = progress.add_task("Remapping", total=None)
        while True:
            step = client.api("POST", "/remap", params={"after": after} if after else {})
            records, changed, after = records + step["records"], changed + step["changed"], step["next"]
            progress.update(task, completed=records, total=step["total"])
            if not after:
                break
    click.echo(f"Mapped {counted(records, 'records')} again, and {changed:,} changed.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@with_client(workspace_option=False)
def backup(client: Client, file: str) -> None:
    """Write the whole embedded store to FILE, while the server runs."""
    with written_whole(file) as output, client.stream("POST", "/backup") as response:
        for piece in response.iter_bytes():
            output.write(piece)
    click.echo(plain(f"Backed up to {file}."), err=True)


@click.command()
@click.argument("file", type=click.File("rb"))
@click.option(
    "--data-dir", metavar="DIR", help="A folder with no store in it.  [default: the platform's data folder]"
)
def restore(file: BinaryIO, data_dir: str | None) -> None:
    """Make a store from a backup. No server may be running on the folder."""
    restore_into(folder := load_settings({"data_dir": data_dir}).data_dir, file)
    click.echo(plain(f"Restored to {folder}."))
