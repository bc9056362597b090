"""Stands in for a lab's package index, git server and web proxy."""

import base64
import functools
import http.client
import http.server
import shutil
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
        self.server.git_bytes += len(reply.stdout)
        self.wfile.write(reply.stdout)


class WebServer(http.server.ThreadingHTTPServer):
    """Serves `directory` and records each `requested` path. The tests' network has only a loopback."""

    def __init__(self, directory):
        directory.mkdir()
        super().__init__(("", 0), functools.partial(Handler, directory=str(directory)))
        self.directory = directory
        self.requested = []
        self.git_bytes = 0
        self.address = f"127.0.0.2:{self.server_port}"


class ProxyHandler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.server.requested.append(self.path)
        self.send_error(403)

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        self.server.requested.append(self.path)
        if self.headers.get("Proxy-Authorization") != "Basic " + base64.b64encode(b"farm:se@cret").decode():
            return self.send_error(407)
        if url.netloc not in self.server.ports:
            return self.send_error(502)
        server = http.client.HTTPConnection("127.0.0.1", self.server.ports[url.netloc])
        server.request(self.command, url._replace(scheme="", netloc="").geturl(), headers=dict(self.headers),
                       body=self.rfile.read(int(self.headers.get("Content-Length", 0))))
        reply = server.getresponse()
        self.send_response_only(reply.status)
        for name, value in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        shutil.copyfileobj(reply, self.wfile)
        server.close()

    do_HEAD = do_POST = do_GET


class LabProxy(http.server.ThreadingHTTPServer):
    """Requires a password, and knows only the hosts in `ports`, each of which is a server on the loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.ports = {}
        self.requested = []
        self.url = f"http://farm:se%40cret@127.0.0.1:{self.server_port}"
