"""The contestants other than Stead. Each is a process that takes goals on a port."""
