"""A run's doubts in the list, in totals, on its page and on the command line."""

from spanfold.model.doubts import in_words
from tests.support.otlp import Trace, traces
from tests.support.pages import text_of


def test_a_doubt_is_a_filter_is_put_in_words_and_marks_every_total(team):
    sure, unpriced, unread = Trace(), Trace(), Trace()
    team.send(
        traces(
            sure.chat(1),
            unpriced.chat(1, attributes={"gen_ai.request.model": "house-7b"}),
            unread.chat(1, attributes={"gen_ai.usage.orchestration_tokens": 5}),
        )
    )
    team.settle()
    assert {key: row["doubts"] for key, row in team.rows().items()} == {
        sure.id.hex(): [],
        unpriced.id.hex(): ["no_price"],
        unread.id.hex(): ["unread_usage"],
    }
    assert team.rows(doubt="unread_usage").keys() == {unread.id.hex()}
    assert team.http.get("/api/v1/traces?doubt=nonsense").status_code == 422
    for path in ("/traces/stats?", "/breakdown?by=agent_name&", "/breakdown?of=calls&by=agent_name&"):
        for doubt, is_uncertain in (("no_price", False), ("unread_usage", True)):
            found = team.http.get(f"/api/v1{path}doubt={doubt}").json()
            total = found["rows"][0] if "rows" in found else found
            assert (total["cost_partial"], total["cost_uncertain"]) == (True, is_uncertain)
    page = text_of(team, f"/traces/{unread.id.hex()}")
    assert "≈$0.000350" in page
    assert in_words("unread_usage") in page
    assert "≥$0.000350" not in text_of(team, "/traces")
    shown = team.cli("traces", "show", unread.id.hex()).stdout
    assert "≈$0.000350" in shown
    assert in_words("unread_usage") in shown
    assert "≈$0.000350" in team.cli("traces", "list", "--doubt", "unread_usage").stdout
