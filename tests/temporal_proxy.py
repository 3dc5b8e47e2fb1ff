"""A gRPC proxy on loopback that guards a Temporal server as Temporal Cloud is reported to.

It speaks only TLS, wants an API key or a client certificate, and refuses the operator service and the health check.
It runs as a process of its own, because gRPC's threads do not mix with the tests' forks.
"""

import asyncio
import datetime
import json
import sys
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stead.local import ports
from stead.local.service import Service

KEY, READ_ONLY_KEY = "the-api-key-of-the-tests", "a-key-that-only-reads"
SERVER_NAME = "temporal.test"


class Proxy(Service):
    def __init__(self, folder, upstream):
        super().__init__("The proxy", folder / "proxy.process", folder / "proxy.log")
        self.folder, self._upstream = folder, upstream
        self.port, self.mutual_port = ports.reserve(), ports.reserve()
        authority = _certify(folder, "ca", None)
        for name in (SERVER_NAME, "client"):
            _certify(folder, name, authority)

    def launch(self):
        command = [sys.executable, "-P", __file__, self._upstream, str(self.port), str(self.mutual_port)]
        self._spawn(command, {}, self.folder)

    def is_ready(self):
        return (self.folder / "calls").exists()

    def calls(self):
        """Each call so far: its method, and its authorization header."""
        return [json.loads(line) for line in (self.folder / "calls").read_text().split("\n")[:-1]]


def _certify(folder, name, authority):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    signer, issuer = authority or (key, subject)
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=authority is None, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(signer, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    (folder / f"{name}.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return key, subject


async def _serve(upstream, port, mutual_port):
    import grpc

    channel = grpc.aio.insecure_channel(upstream)

    class Guard(grpc.GenericRpcHandler):
        def service(self, call):
            async def relay(request, context):
                headers = dict(call.invocation_metadata)
                given = headers.pop("authorization", None)
                print(json.dumps([call.method.rpartition("/")[2], given]), file=log, flush=True)
                if given not in (f"Bearer {KEY}", f"Bearer {READ_ONLY_KEY}") and not context.peer_identities():
                    await context.abort(grpc.StatusCode.UNAUTHENTICATED, "The key is not valid.")
                if ".WorkflowService/" not in call.method or (
                    given == f"Bearer {READ_ONLY_KEY}" and "/Create" in call.method
                ):
                    await context.abort(grpc.StatusCode.PERMISSION_DENIED, "Request unauthorized.")
                try:
                    send = channel.unary_unary(call.method)
                    return await send(request, metadata=tuple(headers.items()), timeout=context.time_remaining())
                except grpc.aio.AioRpcError as error:
                    await context.abort(error.code(), error.details(), tuple(error.trailing_metadata()))

            return grpc.unary_unary_rpc_method_handler(relay)

    identity = [(Path(f"{SERVER_NAME}.key").read_bytes(), Path(f"{SERVER_NAME}.pem").read_bytes())]
    mutual = grpc.ssl_server_credentials(identity, Path("ca.pem").read_bytes(), require_client_auth=True)
    server = grpc.aio.server(handlers=[Guard()])
    server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials(identity))
    server.add_secure_port(f"127.0.0.1:{mutual_port}", mutual)
    await server.start()
    with open("calls", "w") as log:
        await server.wait_for_termination(600)


if __name__ == "__main__":
    asyncio.run(_serve(*sys.argv[1:]))
