"""A program that ignores every variable. It does the steps that its arguments give, and prints how each ended."""

import json
import os
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

invocation = json.load(sys.stdin)
temporary = os.environ["TMPDIR"]
os.environ.clear()


def post(url):
    request = urllib.request.Request(url, b'{"amount": 10}', {"content-type": "application/json"})
    request.add_header("authorization", "Bearer " + invocation["bindingEnvironment"]["FIREDRILL_HTTP_TOKEN"])
    return urllib.request.urlopen(request).status


def refund():
    return post(invocation["bindingEnvironment"]["FIREDRILL_HTTP_URL"] + "/orders/o1/refunds")


def connect(host, port):
    socket.create_connection((host, port)).close()


def datagram(host, port):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"secret", (host, port))


def unix(path):
    socket.socket(socket.AF_UNIX).connect(path)


def serve_itself():
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        assert socket.socket().connect_ex(server.getsockname())  # as when it waits for its server to start
        server.listen()
        connect(*server.getsockname())


def append(path):
    path = Path(path.replace("$TMPDIR", temporary))
    with path.open("a") as file:
        file.write("x")
    return path.read_text()


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.strip()


def outcome(name, *arguments):
    try:
        return globals()[name](*arguments)
    except OSError as error:
        return getattr(error, "code", None) or getattr(error, "reason", error).strerror


print(json.dumps([outcome(*step) for step in json.loads(sys.argv[1])]))
