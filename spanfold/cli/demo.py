"""`spanfold demo`."""

import click

from spanfold.cli.connecting import with_client
from spanfold.client import Client
from spanfold.demo import support
from spanfold.demo.helpdesk import Helpdesk


@click.command()
@with_client()
def demo(client: Client) -> None:
    """Fill the workspace with made-up runs to look at. Their agents' names begin with demo-."""
    if client.get("/traces", source_type="demo", agent_name=support.SUPPORT, limit=1)["total"]:
        click.echo(f"The demo runs are there already: {client.url}/traces")
        return
    prompts = f"/agents/{support.SUPPORT}/prompt/versions"
    client.api("POST", "/skills/sync", json={"skills": support.SKILLS, "agent_name": support.SUPPORT})
    week, count = support.Week(), 0
    for release, prompt in enumerate(support.PROMPTS):
        saved = client.api("POST", prompts, json={"system_prompt": prompt})
        manifest = client.api("POST", "/manifests", json=support.manifest(release))
        runs = list(week.runs(release, saved, manifest["manifest_id"]))
        count += client.api("POST", "/traces/batch", json=runs)["count"]
    count += client.api("POST", "/traces/batch", json=list(Helpdesk().runs()))["count"]
    click.echo(f"Added {count:,} demo runs: {client.url}/traces and {client.url}/insights")
