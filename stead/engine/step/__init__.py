"""One step of a run: show the model what happened, ask it what to do, and act on its reply.

In the order in which a step meets them:

- `call_model`: the step from top to bottom, by what `core.steps.next_step` says.
- `opening`: once for each run, freezes the prompt and screens the goal.
- `observe`: adds the last step's results and people's messages to the transcript, and looks for loops.
- `request_planning`: chooses a request whose worst case fits every cap.
- `endpoints`: gets it its key, and its turn at an endpoint that is failing. `fallback` moves the run to another model.
- `asking`: makes the call, and charges it. `failures` deals with a call that gives no reply.
- `replies`: what follows from a reply. It hands calls to `requested_calls`, an answer to `verify`, and a summary to
  `summaries`.
- `turns`: tells the workflow which calls to run, after their reviews have been opened. `engine/calls/` runs them, and
  judges each once more when its turn comes.
- `gateway_call`: takes the place of all this in a gateway's run, which has one call and no model.
- `clock`: how much of the time budget is left.

The words that these files use:

- A run is *halted* once it is stopping or has ended. Nothing new starts, and the workflow ends it.
- A *segment* is the part of the transcript since the last summary, which is what the model is sent.
- A *closing account* is the model's note for whoever takes over a run whose budget has run out.
- *Mail* is people's messages that the model has not been shown yet.
- A call's *parts* are the calls that it stands for, such as a plan's steps.
- A run's *taint* names the first untrusted text that it read. From then on more of its calls ask for approval.
"""
