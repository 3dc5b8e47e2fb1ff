# What the OpenAPI document says where the code gives no description. `Type.field` wins over `field`.

operations:
  create_key: Make a key. The answer holds it, this once.
  delete_secret: Delete a secret of the tenant, or of one of its users.
  get_agent: An agent as its worker last published it, with its budget, tools and schemas.
  get_limits: The limits that the operator has set for a tenant.
  get_memory: One entry, current or superseded.
  get_retention: How long a tenant's ended runs keep their content.
  get_review: One review, open or settled.
  get_stats: Counts, rates and costs for each agent.
  get_webhook: One webhook, without its signing secret.
  list_keys: The keys, without their secret values.
  list_webhooks: The tenant's webhooks, without their signing secrets.
  release_run: Lift a hold, so that the run can be erased again.
  revoke_key: End a key, and its sessions and sign-in links.
  set_retention: Set how long a tenant's ended runs keep their content.
  set_secret: Set or replace a secret. It cannot be read back.
  unpause_agent: Lift the pause of an agent. Its runs go on.
  unpause_tool: Lift the pause of a tool. The calls that waited go on.

parameters:
  header:
    idempotency-key: Any text of your own. A request that is sent again with the same one takes effect once.
    traceparent: A W3C trace context, which the run's spans join.
  path:
    agent: The agent's name.
    delivery_id: The inbound delivery's id.
    file_id: The file's id, from the run's `files`.
    key: The key that the tool gave to `Pending`.
    key_id: The key's id, and not the key itself.
    memory_id: The entry's id.
    name: Its name.
    person_id: The person's id.
    review_id: The review's id.
    run_id: The run's id.
    tenant: The tenant's name.
    user: The user, as runs were submitted with it.
    webhook_id: The webhook's id.
  query:
    agent: Only those of this agent.
    business_id: Only those with exactly this business id.
    by_version: Give each version of an agent a row of its own.
    conversation_id: Only those of this conversation.
    format: The form of the answer.
    inbound: Only those that the inbound webhook of this name received.
    key: Only those with exactly this key.
    kind: Only those of this kind.
    limit: The most items in one page.
    outcome: Only those with this outcome.
    reason: Only those that ended for this reason.
    run_id: Only those of this run.
    status: Only those with this status.
    tainted: Only untrusted entries, or with `false` only trusted ones.
    tool: Only those of this tool.
    until: The end of the range of time.
    user: Only those of this user.
    view: The redacted trace, one run's messages in their exact words, or the whole conversation's.
    wait: The most seconds to wait.

fields:
  # Those that mean the same wherever they stand.
  agent: The agent's name.
  arguments: The call's arguments.
  at: When it happened.
  attachments: Files for the agent to read. They count as untrusted.
  business_id: Your own id to find the run by, such as an order's.
  by: The name of whoever did it.
  conversation_id: The id of the conversation's first run.
  count: How many different principals must approve.
  created_at: When it was made.
  effect_id: The id of the write in the ledger.
  error: What went wrong, or null.
  expires_at: When it expires.
  four_eyes: Whoever submitted the run may not decide.
  goal: What the agent is asked to do.
  groups: The groups whose reviews it may decide.
  id: Its id.
  idempotency_key: The key that the tool got, for its target to recognise a repeat by.
  index: The call's place in its step, from 0.
  input: Structured data beside the goal. It must fit the agent's `input_schema`, if there is one.
  items: This page's items.
  key_id: The id of the key, the person or the token that did it.
  media_type: Its media type, such as `application/pdf`.
  model: The model's name.
  name: Its name.
  next: The `cursor` for the next page. Null on the last.
  outcome: What the ledger knows of the write.
  preview: What the tool's `preview` hook says that the call would do.
  provider: Who serves the model.
  reason: Why the run ended as it did. Null while it is live, and if it reached its goal.
  request_id: The provider's id for the request.
  requested: The model that was asked for.
  review_id: The review's id.
  reviewers: The group that must decide, or null for anyone with the role `review`.
  revision: How often the arguments had been edited.
  revoked_at: When it was revoked, or null.
  risk: What is at stake, in the words of the tool's author.
  roles: What it may do.
  run_id: The run's id.
  seq: Its place in the sequence. Pass it as `cursor` to go on after it.
  status: Where it stands.
  step: The number of the run's step.
  summary: What it is about, in one line.
  tenant: The tenant that it belongs to.
  tool: The tool's name.
  type: The type of event.
  updated_at: When it was last set.
  usage: The tokens and money used.
  user: The end user for whom the agent acts.
  verdict: What was decided.
  version: A hash of the definition. It changes when the definition does.
  via: The way by which it came.
  wait_id: The wait's id.

  AgentCard.agents: The names of the agents that it may delegate to.
  AgentCard.budget: A run's budget, unless its submission narrows it.
  AgentCard.human: What the same work costs when a person does it.
  AgentCard.input_schema: The JSON Schema of a submission's `input`.
  AgentCard.on_budget: Whether a run that reaches a cap ends, or asks for more.
  AgentCard.output_schema: The JSON Schema of a run's `output`.
  AgentCard.queue: The Temporal task queue that its runs go to.
  AgentCard.tools: Its tools.
  Approval.text: The approver's comment.
  Attachment.name: The file's name.
  Attachment.text: The content of a text file, in place of `data`.
  AttemptEvent.number: Which attempt it is, from 1.
  Audit.agent_version: The version of the agent that ran.
  Audit.calls: Every call that the model asked for.
  Audit.children: The audits of its sub-agents' runs.
  Audit.events: Its trace.
  Audit.replies: The model's replies.
  Audit.reviews: Its reviews, with their decisions.
  Audit.run: The run.
  Audit.tools: The tools that it was offered.
  Audit.untrusted: Its goal was submitted as an outsider's.
  AuditedCall.media: The images and documents in its result.
  AuditedCall.plan_step: Its number in a plan, if it is a step of one.
  AuditedReply.content: The reply's blocks.
  Budget.seconds: The most seconds of work.
  Budget.steps: The most calls to the model.
  Budget.tokens: The most tokens, cached ones included.
  Budget.tool_calls: The most calls of tools.
  Budget.usd: The most money, in US dollars. Null for no cap.
  CallbackEvent.failed: The answer was an error.
  ChildStartedEvent.run_id: The id of the sub-agent's run.
  CompactedEvent.messages: How many messages the summary replaced.
  ConfirmationEvent.review: What the user is to confirm.
  CreatedWebhook.events: The types of event that it is sent.
  CreatedWebhook.format: The form of what it is sent.
  Deleted.deleted: How many entries were deleted.
  Delivery.attempts: How often it has been tried.
  Delivery.last_attempt_at: When it was last tried.
  Delivery.next_attempt_at: When it will next be tried, or null.
  Effect.review_id: The id of the review that approved it, if there was one.
  Erased.runs: The ids of the runs that were erased.
  FileAbridgedEvent.shown: What the model got in its place.
  FileAbridgedEvent.why: Which limit the file is past.
  ForkedEvent.run_id: The id of the run that it is a fork of.
  Handoff.changed: The writes that changed something.
  Handoff.decision_needed: What a person has to decide now.
  Handoff.failed: What was tried and failed.
  Handoff.tried: The tools that were called.
  Handoff.unfinished: What was begun or asked for, and not finished.
  HoldEvent.held: True for a hold, and false for a release.
  Human.seconds: The time that it takes a person.
  Human.usd: What it costs, in US dollars.
  InboundDelivery.erased: Its content has been erased.
  InboundDelivery.finished_at: When its handling ended, or null.
  Limits.usd_per_day: The most that the tenant may spend in a UTC day, in US dollars.
  Limits.usd_per_user_per_day: The most that one user's runs may spend in a UTC day, in US dollars.
  ListedPerson.disabled_at: When they were disabled, or null.
  ListedPerson.groups: The groups whose reviews they may decide.
  ListedPerson.issuer: The OpenID provider that vouches for them.
  ListedPerson.signed_in_at: When they last signed in.
  ListedPerson.slack: Their link to a Slack user, or null.
  ListedPerson.subject: The provider's id for them.
  LoopWarningEvent.tools: The tools whose calls repeat.
  MemoryEntry.confirmed_at: When a person vouched for it, or null.
  MemoryEntry.key: What it is about. A newer entry with the same key supersedes it.
  MemoryEntry.kind: A fact, the episode that sums a run up, or a procedure.
  MemoryEntry.run_id: The run that it came from.
  MemoryEntry.scope: Whether it is a user's or an agent's.
  MemoryEntry.source: Who or what said it.
  MemoryEntry.superseded_by: The id of the entry that replaced it.
  MemoryEntry.text: What is remembered.
  Message.text: What the user says.
  Message.untrusted: An outsider wrote it, so writes ask from now on.
  MessageEvent.review_id: The question that it asks or answers, if any.
  MessageEvent.role: Who said it.
  ModelFailedEvent.kind: The kind of failure.
  ModelFailedEvent.seconds: How long the call took.
  ModelFallbackEvent.from_model: The model that it left.
  ModelFallbackEvent.to_model: The model that it moved to.
  ModelInterruptedEvent.charged: The tokens and money that were charged.
  ModelReplyEvent.calls: How many calls of tools it holds.
  ModelReplyEvent.model: The model that answered, as the provider names it.
  ModelReplyEvent.purpose: What the call was for, such as a step or a summary.
  ModelReplyEvent.response_id: The provider's id for the reply.
  ModelReplyEvent.seconds: How long the call took.
  ModelReplyEvent.stop_reason: Why the model stopped writing.
  ModelReplyEvent.warnings: What was amiss with the request or the reply.
  NewMemory.agent: The agent whose memory it is. Give this or `user`.
  NewMemory.key: What it is about. It supersedes an entry with the same key.
  NewMemory.run_id: A run to promote to a procedure.
  NewMemory.text: What is to be remembered.
  NewMemory.user: The user whom it is about. Give this or `agent`.
  NewWebhook.events: The types of event to send it.
  NewWebhook.format: The form of what it is sent.
  NewWebhook.url: Where events are posted.
  NotUndone.why: Why it was not undone.
  Pause.kind: Whether an agent or a tool is paused.
  Pause.paused_at: When it began.
  Pause.paused_by: The name of whoever paused.
  Pause.paused_by_key_id: The id of that key or person.
  Pause.unpaused_at: When it was lifted, or null.
  Pause.unpaused_by: The name of whoever lifted it.
  Pause.unpaused_by_key_id: The id of that key or person.
  PlanStep.defaults: What the step runs with beside its arguments.
  PlanStep.why: Why the step asks, or may ask later.
  RecalledEvent.memories: The ids of the entries.
  Receipt.received: The callback is on record.
  Review.decision: What was decided, or null.
  Review.kind: What it asks about.
  Review.remind_at: When a reminder is due, or null.
  Review.reminded_at: When the reminder went out, or null.
  Review.steps: For a plan, what is shown of each step.
  Review.warnings: What a reviewer should know first, such as that the call repeats an earlier one.
  ReviewApprovedEvent.approvals: How many approvals count so far.
  ReviewDecidedEvent.stop: The rejection also ended the run.
  ReviewOpenedEvent.kind: What it asks about.
  ReviewReminderEvent.escalate_to: The group that may now decide too, or null.
  Run.budget: The most that it may use.
  Run.children: The ids of its sub-agents' runs.
  Run.concurrency_key: Only one run of the tenant and agent works under this key at a time.
  Run.effects: Its writes and its sub-agents', oldest first. A fork also has those that it inherited.
  Run.ended_at: When it ended, or null.
  Run.erased_at: When its content was erased, or null.
  Run.forked_at: The last step that it kept of that run.
  Run.forked_from: The id of the run that it is a fork of.
  Run.handoff: What a person needs to take it over, if it ended unresolved.
  Run.held: It is on hold, and cannot be erased.
  Run.notes: The agent's own working notes.
  Run.output: The answer. It is text, unless the agent declares an `output`.
  Run.parent_id: The id of the run that delegated to it.
  Run.resumed_from: The id of the run that it resumes.
  Run.temporal_url: Its page in Temporal's web UI.
  Run.undo: How its latest undo went, or null.
  RunFile.source: Whether it was attached, or a tool returned it.
  RunUsage.cache_read_tokens: Prompt tokens that were read from the cache.
  RunUsage.cache_write_tokens: Prompt tokens that were written to the cache.
  RunUsage.input_tokens: Prompt tokens, without cache reads and writes.
  RunUsage.output_tokens: Tokens that the model wrote.
  RunUsage.steps: Calls to the model.
  RunUsage.tool_calls: Calls of tools.
  RunUsage.usd: The cost, in US dollars.
  ScheduleInfo.cron: When it fires, as a cron line.
  ScheduleInfo.last_run_id: The id of the run that it last started.
  ScheduleInfo.timezone: The time zone that `cron` is read in.
  Secret.user: The user whose own it is, or null for the tenant's.
  SecretValue.value: The secret. It cannot be read back.
  SlackLink.linked_at: When the link was made.
  SlackLink.team_id: The id of the Slack workspace.
  SlackLink.user_id: The id of the Slack user.
  Stats.cache_hit_rate: The share of prompt tokens that were read from the cache.
  Stats.ended: How many of the runs have ended.
  Stats.escalation_rate: The share of ended runs that were escalated.
  Stats.median_seconds_to_decision: The median time from a review's opening to its decision.
  Stats.period: The start of the row's period, if one was asked for.
  Stats.runs: How many runs there are.
  Stats.steps_per_run: The mean number of calls to the model.
  Stats.success_rate: The share of ended runs that were resolved.
  Stats.tool_calls: How many calls of tools there were.
  Stats.tool_error_rate: The share of those calls that gave an error.
  Stats.usd: What the runs cost, in US dollars.
  Stats.version: The agent's version, with `by_version`.
  TargetsVouchedEvent.values: Each has its `path` and `value`, and the `kind` and `source` of what vouched for it.
  ToolCard.approval: "When it asks a person: `auto`, `always`, `never`, or `rule` if its own code decides."
  ToolCard.description: What the model is told about it.
  ToolCard.effect: "What it changes: `read`, `local`, `write` or `irreversible`."
  ToolCard.idempotent: Its target recognises a repeat by its key, so an attempt can be made again.
  ToolCard.input_schema: The JSON Schema of its arguments.
  ToolCard.outbound: Its arguments leave the system, so it asks after untrusted content.
  ToolCard.repeatable: The same write twice in a row is meant.
  ToolCard.trusted: Its results do not taint a run.
  ToolCard.user: The conversation's own user confirms its calls.
  ToolsWithheldEvent.server: The server's host.
  Undo.not_undone: The writes that stay, each with the cause.
  Undo.round: How many undos of the run have begun.
  Undo.undone: The ids of the writes that were undone.
  UndoFinishedEvent.not_undone: How many writes stay.
  UndoFinishedEvent.undone: How many writes were undone.
  UserReview.kind: A question, or a call to confirm.
  UserReview.link: Where the user signs in to an MCP server. Doing so approves the review.
  WaitClosedEvent.how: How it ended.
  WaitClosedEvent.kind: What it waited for.
  WaitOpenedEvent.kind: What it waits for.
  WaitOpenedEvent.until: When the wait ends at the latest.
  WaitingFor.kind: What it waits for.
  WaitingFor.since: When the wait began.
  Webhook.events: The types of event that it is sent.
  Webhook.format: The form of what it is sent.
