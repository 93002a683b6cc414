"""The GenAI semantic conventions' names: those the package has, and those it lacks."""

from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as _gen_ai

OPERATION = _gen_ai.GEN_AI_OPERATION_NAME
AGENT_NAME = _gen_ai.GEN_AI_AGENT_NAME
MAIN_AGENT_NAME = "gen_ai.main_agent.name"
PROMPT_NAME, PROMPT_VERSION = "gen_ai.prompt.name", "gen_ai.prompt.version"
RESPONSE_STATUS = "gen_ai.response.status"
WORKFLOW_NAME = _gen_ai.GEN_AI_WORKFLOW_NAME
CONVERSATION_ID = _gen_ai.GEN_AI_CONVERSATION_ID
PROVIDER = _gen_ai.GEN_AI_PROVIDER_NAME
SYSTEM = _gen_ai.GEN_AI_SYSTEM
REQUEST_PREFIX = "gen_ai.request."
REQUEST_MODEL = _gen_ai.GEN_AI_REQUEST_MODEL
RESPONSE_MODEL = _gen_ai.GEN_AI_RESPONSE_MODEL
RESPONSE_ID = _gen_ai.GEN_AI_RESPONSE_ID
FINISH_REASONS = _gen_ai.GEN_AI_RESPONSE_FINISH_REASONS
FINISH_REASON = "gen_ai.response.finish_reason"
SERVICE_TIER = "openai.response.service_tier"
OLD_SERVICE_TIER = _gen_ai.GEN_AI_OPENAI_RESPONSE_SERVICE_TIER
OUTPUT_TYPE = _gen_ai.GEN_AI_OUTPUT_TYPE
# The most exact first: some sellers share a host, and differ by the path.
ADDRESSES = ("gen_ai.openai.api_base", "url.full", "http.url", "server.address", "net.peer.name")
SENDERS_COSTS = (
    "gen_ai.usage.cost",
    "gen_ai.usage.total_cost",
    "gen_ai.cost.total_cost",
    "llm.cost.total",
    "operation.cost",
    "litellm.cost.total",
)

SYSTEM_INSTRUCTIONS = _gen_ai.GEN_AI_SYSTEM_INSTRUCTIONS
INPUT_MESSAGES = _gen_ai.GEN_AI_INPUT_MESSAGES
OUTPUT_MESSAGES = _gen_ai.GEN_AI_OUTPUT_MESSAGES
PROMPT = _gen_ai.GEN_AI_PROMPT
COMPLETION = _gen_ai.GEN_AI_COMPLETION
DATADOGS_CONTENT = "_llmobs"

TOOL_NAME = _gen_ai.GEN_AI_TOOL_NAME
TOOL_CALL_ID = _gen_ai.GEN_AI_TOOL_CALL_ID
TOOL_ARGUMENTS = _gen_ai.GEN_AI_TOOL_CALL_ARGUMENTS
TOOL_RESULT = _gen_ai.GEN_AI_TOOL_CALL_RESULT
SKILL_NAME = "gen_ai.skill.name"
SKILL_RESOURCE = "gen_ai.skill.resource.name"
RETRIEVAL_QUERY = _gen_ai.GEN_AI_RETRIEVAL_QUERY_TEXT
RETRIEVAL_DOCUMENTS = _gen_ai.GEN_AI_RETRIEVAL_DOCUMENTS

USAGE_PREFIX = "gen_ai.usage."
# Every spelling of each count, the current one first. Emitters often send several, so they are never summed.
USAGE = {
    "input": (
        _gen_ai.GEN_AI_USAGE_INPUT_TOKENS,
        _gen_ai.GEN_AI_USAGE_PROMPT_TOKENS,
        "llm.usage.prompt_tokens",
    ),
    "output": (
        _gen_ai.GEN_AI_USAGE_OUTPUT_TOKENS,
        _gen_ai.GEN_AI_USAGE_COMPLETION_TOKENS,
        "llm.usage.completion_tokens",
    ),
    "cache_read": (
        _gen_ai.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.cache_read_tokens",
        "gen_ai.usage.cached_input_tokens",
        "gen_ai.usage.cached_tokens",
        "gen_ai.usage.input_tokens.cached",
        "gen_ai.usage.details.cache_read_tokens",
        "gen_ai.usage.details.cache_read_input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write": (
        "gen_ai.usage.cache_write.input_tokens",
        _gen_ai.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS,
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.cache_creation_tokens",
        "gen_ai.usage.cache_write_tokens",
        "gen_ai.usage.input_tokens.cache_write",
        "gen_ai.usage.details.cache_write_tokens",
        "gen_ai.usage.details.cache_creation_input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "reasoning": (
        _gen_ai.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS,
        "gen_ai.usage.reasoning_tokens",
        "gen_ai.usage.thinking_tokens",
        "gen_ai.usage.thoughts_tokens",
        "gen_ai.usage.details.thoughts_tokens",
        "gen_ai.usage.details.reasoning_tokens",
        "llm.usage.reasoning_tokens",
    ),
    "total": ("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
}

EVALUATION_NAME = _gen_ai.GEN_AI_EVALUATION_NAME
EVALUATION_VALUE = _gen_ai.GEN_AI_EVALUATION_SCORE_VALUE
EVALUATION_LABEL = _gen_ai.GEN_AI_EVALUATION_SCORE_LABEL
EVALUATION_EXPLANATION = _gen_ai.GEN_AI_EVALUATION_EXPLANATION
# Ours: what the conventions have no name for.
EVALUATION_PREFIX = "spanfold.evaluation."
DECISION, DECISION_BASIS = "spanfold.decision", "spanfold.decision.basis"
ADDED, REPLACED_PREFIX = "spanfold.added", "spanfold.replaced."
CONTENTLESS = "spanfold.contentless"
POSTED_PART = "spanfold.posted"
POSTED_JSON = "spanfold.posted.json"
POSTED_DIGEST = "spanfold.posted.digest"
POSTED_ACTS_AS = "spanfold.posted.acts_as"
POSTED_CACHE_ON_TOP = "spanfold.posted.cache_on_top"

EVENT_PREFIX = "gen_ai."
EVALUATION_EVENT = "gen_ai.evaluation.result"
# All of a run's scores by rules in one record, which costs a fraction of one record for each.
RULES_EVENT = "spanfold.rules"
RULE_SCORES = "spanfold.evaluation.scores"
DECISION_EVENT = "spanfold.decision"
ANNOTATION_EVENT = "spanfold.annotation"
MEDIA_EVENT = "spanfold.media"
MEDIA_ID = "spanfold.media.id"
# Sent about a run, and no step of it.
REMARK_EVENTS = frozenset({EVALUATION_EVENT, RULES_EVENT, DECISION_EVENT, ANNOTATION_EVENT, MEDIA_EVENT})
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
CHOICE_EVENT = "gen_ai.choice"
PROMPT_EVENT = "gen_ai.content.prompt"
COMPLETION_EVENT = "gen_ai.content.completion"
MESSAGE_EVENT_ROLES = {
    f"gen_ai.{role}.message": role for role in ("system", "developer", "user", "assistant", "tool")
}
