"""The `spanfold` command. The store is locked by its server, so most commands are clients of that."""

import sys
from typing import Any, NoReturn

import click

from spanfold.cli.alerts import alerts
from spanfold.cli.analysis import breakdown, errors, explain
from spanfold.cli.compare import compare
from spanfold.cli.datasets import datasets, replays
from spanfold.cli.demo import demo
from spanfold.cli.evaluators import evaluators
from spanfold.cli.experiments import experiments
from spanfold.cli.exporting import export
from spanfold.cli.importing import import_files
from spanfold.cli.insights import insights, topics
from spanfold.cli.judge import judge
from spanfold.cli.keys import keys
from spanfold.cli.mappings import mappings
from spanfold.cli.operations import backup, delete, purge, remap, restore, retention
from spanfold.cli.prompts import prompts
from spanfold.cli.scores import scores
from spanfold.cli.serve import serve
from spanfold.cli.skills import skills
from spanfold.cli.sources import sources
from spanfold.cli.terminal import plain
from spanfold.cli.traces import traces
from spanfold.errors import CommandError, StartupError


class _Commands(click.Group):
    def main(self, *arguments: Any, **options: Any) -> NoReturn:
        """Every failure ends as one line on standard error."""
        options["standalone_mode"] = False
        try:
            sys.exit(super().main(*arguments, **options))
        except click.exceptions.NoArgsIsHelpError as request:
            click.echo(request.format_message())
            sys.exit(0)
        except click.ClickException as error:
            problem = error.format_message()
        except (CommandError, StartupError, OSError) as error:
            problem = str(error)
        except click.Abort:
            sys.exit(130)
        click.echo(f"spanfold: {plain(problem)}", err=True)
        sys.exit(1)


@click.group(
    cls=_Commands,
    commands=[
        serve,
        demo,
        traces,
        breakdown,
        errors,
        explain,
        insights,
        topics,
        sources,
        mappings,
        import_files,
        keys,
        skills,
        prompts,
        experiments,
        compare,
        evaluators,
        judge,
        scores,
        datasets,
        replays,
        alerts,
        export,
        delete,
        retention,
        purge,
        remap,
        backup,
        restore,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="spanfold")
def spanfold() -> None:
    """A self-hosted trace store for AI agents."""


def main() -> None:
    spanfold(prog_name="spanfold")
