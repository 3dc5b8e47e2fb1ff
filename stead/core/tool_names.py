"""The names of the tools that Stead itself offers the model. Transcripts hold them, so none may ever change."""

ASK_USER = "ask_user"
ESCALATE = "escalate"
DECLINE = "decline"
UPDATE_NOTES = "update_notes"
READ_RESULT = "read_result"
FIND_TOOLS = "find_tools"
REMEMBER = "remember"
RECALL = "recall"
DELEGATE = "delegate"
PROPOSE_PLAN = "propose_plan"
SLEEP = "sleep"
"""Reserved only on an agent that can sleep, since users had tools of this name first."""

RESERVED = frozenset(
    {ASK_USER, ESCALATE, DECLINE, UPDATE_NOTES, READ_RESULT, FIND_TOOLS, REMEMBER, RECALL, DELEGATE, PROPOSE_PLAN}
)
