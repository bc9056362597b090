"""Stands in for a lab's package index and git server."""

import functools
import http.server
import subprocess
import urllib.parse


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.requested.append(self.path)

    def do_GET(self):
        self.run_git() if ".git/" in self.path else super().do_GET()

    def do_POST(self):
        self.run_git()

    def run_git(self):
        url = urllib.parse.urlsplit(self.path)
        variables = {"GIT_PROJECT_ROOT": self.directory, "GIT_HTTP_EXPORT_ALL": "1", "PATH_INFO": url.path,
                     "QUERY_STRING": url.query, "REQUEST_METHOD": self.command,
                     "CONTENT_TYPE": self.headers.get("Content-Type", ""),
                     "GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = subprocess.run(["/usr/bin/git", "http-backend"], input=body, env=variables, capture_output=True)
        self.send_response(200)
        self.flush_headers()
        self.wfile.write(reply.stdout)


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `directory` and notes each `requested` path. The tests' network has only a loopback."""

    def __init__(self, directory):
        directory.mkdir()
        super().__init__(("", 0), functools.partial(Handler, directory=str(directory)))
        self.directory = directory
        self.requested = []
        self.address = f"127.0.0.2:{self.server_port}"
