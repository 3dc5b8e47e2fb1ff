"""What starts runs with no caller: schedules and inbound webhooks."""
