"""What a worker does for a run. It imports no temporalio. Start with `step/call_model.py` and `calls/call_tool.py`."""
