"""One step of a run: show the model what happened, ask it what to do, and act on its reply.

In the order in which a step meets them:

- `call_model`: the step from top to bottom, by what `core.steps.next_step` says.
- `opening`: once for each run, freezes the prompt and screens the goal.
- `observe`: adds the last step's results and people's messages to the transcript, and looks for loops.
- `request_planning`: chooses a request whose worst case fits every cap.
- `asking`: makes the call, and charges it. `failures` deals with a call that gives no reply.
- `replies`: what follows from a reply. It hands calls to `requested_calls`, an answer to `verify`, and a summary to
  `summaries`.
- `turns`: tells the workflow which calls to run, after their reviews have been opened.
"""
