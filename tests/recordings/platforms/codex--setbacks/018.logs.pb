
×
<

service.version	
0.177.4

service.name

codex_exec–

codex_otel.log_onlyü	INFO2!

event.name
codex.user_prompt2
prompt_length
152
prompt
SCEN:sub please2-
event.timestamp
2027-01-01T04:16:52.735Z29
conversation.id&
$01a2cf76-f9eb-7371-9938-6cf4c51e47722
app.version	
0.177.42

originator

codex_exec2
terminal.type	
unknown2
model	
gpt-5.12
slug	
gpt-5.1YÉ/?ª)Šöb/event otel/src/events/session_telemetry.rs:1260