# Temporal's dynamic configuration. The server reads changes without a restart.

# One tenant's backlog does not hold up another's.
matching.enableFairness:
  - value: true
# Fairness holds within one partition, and only for tasks that a worker takes when it is ready for another run.
matching.numTaskqueueWritePartitions:
  - value: 1
matching.priorityBacklogForwarding:
  - value: false

# Shorter steps.
system.enableActivityEagerExecution:
  - value: true
history.transferProcessorMaxPollRPS:
  - value: 1000
history.timerProcessorMaxPollRPS:
  - value: 10

# history.timerProcessorMaxTimeShift keeps its default, although `stead up` lowers it: the margin is worth
# more in production than timers that are punctual to less than a second.

frontend.enableServerVersionCheck:
  - value: false
