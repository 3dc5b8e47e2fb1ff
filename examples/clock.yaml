# An agent without code. Needs `pip install mcp-server-time`.
#
#   stead up examples/clock.yaml
#   stead run clock "What time is it in Tokyo when it is noon in Zürich?"
name: clock
model: claude-sonnet-5-5
instructions: |
  Answer questions about times and time zones, such as Zürich's.
  Never work a time out yourself: use the tools.
budget:
  steps: 10
  usd: 0.25
tools:
  - mcp:
      command: [mcp-server-time, --local-timezone, "${TZ:-UTC}"]
      allow: [get_current_time, convert_time]
      options:
        "*": {effect: read, outbound: false}
