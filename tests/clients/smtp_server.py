"""An SMTP server on loopback. Prints its port, then each message as a line of JSON.

It wants a password, puts off the first message, and knows no address that starts with `nobody`.
"""

import asyncio
import email
import email.policy
import json

from aiosmtpd.smtp import SMTP, AuthResult


class Mailbox:
    has_put_off = False

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 5.1.1 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if not self.has_put_off:
            self.has_put_off = True
            return "451 try again later"
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        parts = {
            part.get_filename() or part.get_content_type(): part.get_content()
            for part in message.walk()
            if not part.is_multipart()
        }
        print(json.dumps({"to": envelope.rcpt_tos, "subject": message["subject"], "parts": parts}), flush=True)
        return "250 OK"


def check_password(server, session, envelope, mechanism, given):
    return AuthResult(success=(given.login, given.password) == (b"reports", b"p@ss word"), handled=False)


async def main():
    mailbox = Mailbox()

    def session():
        return SMTP(
            mailbox, hostname="localhost", authenticator=check_password, auth_require_tls=False, auth_required=True
        )

    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
