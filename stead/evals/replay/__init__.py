"""A run as a case: recording it, standing in for its tools, and finding where a replay departs from it."""
