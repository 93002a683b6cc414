"""`spanfold demo`."""

import click

from spanfold import demo as demo_runs
from spanfold.cli.connecting import with_client
from spanfold.client import Client


@click.command()
@with_client()
def demo(client: Client) -> None:
    """Fill the workspace with made-up runs to look at. Their agents' names begin with demo-."""
    if client.get("/traces", source_type="demo", agent_name=demo_runs.SUPPORT, limit=1)["total"]:
        click.echo(f"The demo runs are there already: {client.url}/traces")
        return
    prompts = f"/agents/{demo_runs.SUPPORT}/prompt/versions"
    client.api("POST", "/skills/sync", json={"skills": demo_runs.SKILLS, "agent_name": demo_runs.SUPPORT})
    week, count = demo_runs.Week(), 0
    for release, prompt in enumerate(demo_runs.PROMPTS):
        saved = client.api("POST", prompts, json={"system_prompt": prompt})
        manifest = client.api("POST", "/manifests", json=demo_runs.manifest(release))
        runs = list(week.runs(release, saved, manifest["manifest_id"]))
        count += client.api("POST", "/traces/batch", json=runs)["count"]
    click.echo(f"Added {count} demo runs: {client.url}/traces")
