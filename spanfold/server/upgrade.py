"""Turns the journal of formats 0.1.0 and 0.2.0 into entities, with the ids and numbers that it gave them.

The result follows from the journal alone and has the lowest revision. So doing it again, after a crash or on
several servers at once, changes nothing.
"""

from dataclasses import replace
from typing import Any

from spanfold.access.credentials import CREDENTIAL
from spanfold.access.keys import KEY, SIGN_OUT, put_key, revoke_key
from spanfold.access.shapes import Key
from spanfold.catalog.shapes import Experiment
from spanfold.catalog.stored import (
    add_prompt,
    change_agent,
    put_experiment,
    remove_skill,
    save_skill,
    set_agents_skill,
)
from spanfold.ingest.recovery import SoleWriter
from spanfold.manifests.history import CONTENT, activate
from spanfold.model.record import from_micros
from spanfold.runs.deletion import RETENTION_DAYS
from spanfold.storage.engine.database import Database
from spanfold.storage.entities.editing import Edit
from spanfold.storage.entities.journal import Entry, Journal
from spanfold.storage.entities.table import EntityTable

_LOWEST_REVISION = 1


def upgrade(database: Database) -> None:
    journal = Journal(database)
    for workspace, entries in journal.workspaces():
        edit = Edit(workspace, from_micros(0), None)
        for entry in entries:
            edit.now = from_micros(entry.at_us)
            _replay(edit, entry)
        if rows := edit.rows(_LOWEST_REVISION):
            EntityTable(database).insert(rows)
    if folded_before_us := journal.folded_before_us():
        SoleWriter(database).save(folded_before_us)
    journal.drop()


def _replay(edit: Edit, entry: Entry) -> None:
    subject, body = entry.subject, entry.body
    match entry.kind:
        case "key" if not body.get("revoked"):
            put_key(edit, subject, Key(**body, created_at=edit.now))
        case "key" if key := edit.get(KEY, subject):
            revoke_key(subject, key, edit)
        case "sign-out":
            edit.put(SIGN_OUT, subject, edit.now)
        case "credential":
            for provider, sealed in body.items():
                edit.put(CREDENTIAL, provider, sealed, subject)
        case "retention":
            edit.put(RETENTION_DAYS, "", body["days"])
        case "manifest" if not edit.get(CONTENT, subject):
            edit.put(CONTENT, subject, body)
        case "activation":
            activate(edit, subject, body)
        case "catalog":
            _replay_catalog(edit, subject, body)


def _replay_catalog(edit: Edit, name: str, body: dict[str, Any]) -> None:
    match body["event"]:
        case "skill saved":
            save_skill(edit, name, body["body"], body["about"], body.get("edited_us"))
        case "skill removed":
            remove_skill(edit, name)
        case "agent created":
            change_agent(edit, name)
        case "prompt saved":
            add_prompt(edit, name, body["text"], body["label"], body["draft"])
        case "prompt served":
            change_agent(edit, name, served_version=body["version"])
        case "agent's skill set":
            set_agents_skill(edit, name, body["skill"], body["on"])
        case "experiment started" | "experiment stopped":
            # Two servers could each start one. An agent runs one at a time, so the later ends the earlier.
            if running := change_agent(edit, name).running:
                put_experiment(edit, replace(running, stopped_at=edit.now))
            if started := body.get("experiment"):
                put_experiment(edit, Experiment(agent_name=name, started_at=edit.now, **started))
