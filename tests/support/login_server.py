"""A stand-in for the token endpoints behind the agents' subscription logins.

It is a loopback proxy that answers every request itself. As at the real ones, a refresh token
works only once.
"""

import base64
import json
import ssl
import subprocess
import time
from http.server import BaseHTTPRequestHandler

from tests.support import outside
from tests.support.loopback_server import LoopbackServer

_HOSTS = ("platform.claude.com", "console.anthropic.com", "auth.openai.com")
_LIFETIME_SECONDS = 8 * 3600


def _jwt(**claims):
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return ".".join([*(base64.urlsafe_b64encode(p).decode().rstrip("=") for p in parts), "made-up"])


class LoginServer(LoopbackServer):
    def __init__(self, directory):
        super().__init__(_Handler)
        self.certificate, key = directory / "login.pem", directory / "login.key"
        names = ",".join(f"DNS:{host}" for host in _HOSTS)
        subprocess.run(
            [
                *(outside.program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test"),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
                *("-addext", f"subjectAltName={names}", "-keyout", key, "-out", self.certificate),
            ],
            check=True,
            capture_output=True,
        )
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, key)
        # Each refresh token that was presented, valid or not.
        self.presented = []
        self.generation = 0

    @property
    def environment(self):
        return {
            "HTTPS_PROXY": self.url,
            "NODE_EXTRA_CA_CERTS": self.certificate,
            "CODEX_REFRESH_TOKEN_URL_OVERRIDE": f"{self.url}/oauth/token",
        }

    @property
    def refresh_token(self):
        return f"refresh-token-{self.generation}"

    def issue(self, seconds):
        """Return a new access token. Earlier refresh tokens stop working."""
        self.generation += 1
        self.access_token = _jwt(exp=int(time.time() + seconds), generation=self.generation)
        return self.access_token

    def log_in(self, node, backend, seconds):
        """Write the agent's login on `node`, to expire after `seconds`, and return its path."""
        access, refresh = self.issue(seconds), self.refresh_token
        if backend == "codex":
            tokens = {"access_token": access, "refresh_token": refresh, "account_id": "account"}
            owner = {"chatgpt_account_id": "account", "chatgpt_user_id": "user"}
            login = {
                "tokens": {**tokens, "id_token": _jwt(**{"https://api.openai.com/auth": owner})},
                "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            }
            return node.write(".codex/auth.json", json.dumps(login))
        login = {
            "accessToken": access,
            "refreshToken": refresh,
            "expiresAt": int((time.time() + seconds) * 1000),
            "scopes": ["user:inference", "user:profile"],
            "subscriptionType": "max",
        }
        return node.write(".claude/.credentials.json", json.dumps({"claudeAiOauth": login}))

    def handle_error(self, request, client_address):
        """Agents hang up on the hosts for which we have no certificate."""


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        if self.path.partition(":")[0] not in _HOSTS:
            return self._reply(404, {})
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)
        return None

    def do_POST(self):
        body, server = self.rfile.read(int(self.headers["Content-Length"])), self.server
        if not self.path.endswith("/oauth/token"):
            return self._reply(404, {})
        server.presented.append(presented := json.loads(body)["refresh_token"])
        time.sleep(1)  # A program that exits without waiting would lose the account its login.
        if presented != server.refresh_token:
            return self._reply(401, {"error": "invalid_grant"})
        tokens = {"access_token": server.issue(_LIFETIME_SECONDS), "expires_in": _LIFETIME_SECONDS}
        scope = "user:inference user:profile"
        return self._reply(200, {**tokens, "refresh_token": server.refresh_token, "scope": scope})

    def do_GET(self):
        if not self.path.endswith("/accounts/check"):
            return self._reply(404, {})
        anywhere = {"account_routing_override": "NO_CONSTRAINT"}
        account = {"id": "account", "workspace_backend_origin": "https://127.0.0.1", **anywhere}
        return self._reply(200, {"accounts": [account]})

    def _reply(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
