"""The example that `stead demo` runs. It is in the package so that the demo works from a wheel."""
