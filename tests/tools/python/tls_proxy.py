"""Put mutual TLS in front of a server on loopback.

usage: tls_proxy.py PORT SERVER_PORT CA_FILE KEY_AND_CERTIFICATE_FILE
"""

import asyncio
import ssl
import sys


async def pipe(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    while data := await source.read(65536):
        target.write(data)
    target.close()


async def main() -> None:
    port, server_port, authority, identity = sys.argv[1:]
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=authority)
    context.load_cert_chain(identity)
    context.verify_mode = ssl.CERT_REQUIRED

    async def serve(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", int(server_port))
        await asyncio.gather(pipe(from_client, to_server), pipe(from_server, to_client))

    await (await asyncio.start_server(serve, "127.0.0.1", int(port), ssl=context)).serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
