"""The client that the suite starts. It hands the scenario to the running Stead, and waits until its run has ended."""

import json
import os
import socket
import sys

if __name__ == "__main__":
    port, url = sys.argv[1:]
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    scenario = {"name": os.environ["MCP_CONFORMANCE_SCENARIO"], "url": url, "context": context}
    with socket.create_connection(("127.0.0.1", int(port)), timeout=60) as connection:
        connection.sendall(json.dumps(scenario).encode() + b"\n")
        failure = connection.makefile().read()
    sys.exit(failure or None)
