"""The steps in docs/architecture.md for adding a field are all that it takes."""

import re
import shutil
from pathlib import Path

from tests.support.otlp import Trace, traces
from tests.support.server import SPANFOLD, Server

ROOT = Path(__file__).parents[1]


def insert_before(file, line, code):
    text = file.read_text()
    assert line in text
    file.write_text(text.replace(line, f"    {code}\n{line}", 1))


def test_the_documented_field_is_stored_listed_and_filtered(tmp_path):
    steps = (ROOT / "docs" / "architecture.md").read_text().partition("## Adding a field to runs")[2]
    dialect, declaration, migration = re.findall(r"```\w+\n\s*(.*)\n", steps)[:3]
    code = shutil.copytree(ROOT / "spanfold", tmp_path / "code" / "spanfold")
    insert_before(
        code / "mapping/facts.py", "    routing_id:", re.search("Add `(.*?)` to `Labels`", steps)[1]
    )
    conventions = code / "mapping/dialects/conventions.py"
    imports = "from spanfold.mapping.facts import Labels; from spanfold.mapping.scalars import as_label"
    insert_before(conventions, "    reading.kind = kind\n", f"{imports}; {dialect}")
    insert_before(code / "model/trace.py", "    routing_id:", declaration)
    (code / "storage/migrations/9000_region.sql").write_text(migration + "\n")

    with Server(tmp_path / "data", command=SPANFOLD, env={"PYTHONPATH": str(code.parent)}) as server:
        north, other = Trace(), Trace()
        server.send(traces(north.chat(1, attributes={"cloud.region": "north"}), other.chat(1)))
        server.settle()
        assert {key: row["region"] for key, row in server.rows(region="north").items()} == {
            north.id.hex(): "north"
        }
        assert [server.run(each.id)["region"] for each in (north, other)] == ["north", None]
