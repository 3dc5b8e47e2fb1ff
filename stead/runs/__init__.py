"""What any entry point does to a run: admit, message, decide, fork, stop and undo. It runs no user's code."""
