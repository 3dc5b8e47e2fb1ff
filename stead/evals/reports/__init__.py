"""What an eval found, as figures and as files."""
