"""What a run waits for. A wait is recorded in Postgres and settled once; a signal or a timer only says when to look."""
