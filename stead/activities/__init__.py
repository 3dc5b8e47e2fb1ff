"""The thin wrappers that workflows call. The work is done in `stead.engine`."""
