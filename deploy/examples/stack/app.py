"""Notes in PostgreSQL: PUT /NAME stores one, and GET /NAME reads it.

`app.py PORT` returns once the replica serves, and leaves it running.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HOME = Path(__file__).resolve().parent
VERSION = (HOME / "version").read_text().strip()
REPLICA = f"{HOME.name} {VERSION}"
DATABASE = "apps" if VERSION == "v3" else "app"  # The bug that goals/bad-roll.yaml runs into.
LONGEST_NOTE = 4096  # HAProxy can repeat only a request that fits its buffer.


def sql(database, script, **values):
    variables = [f"--set={name}={value}" for name, value in values.items()]
    psql = ["psql", "-XqAtw", "--set=ON_ERROR_STOP=1", *variables, database]
    return subprocess.run(psql, input=script, stdout=subprocess.PIPE, encoding="utf-8", check=True, timeout=20).stdout


class Notes(BaseHTTPRequestHandler):
    timeout = 20

    def do_OPTIONS(self):  # HAProxy's health check
        self.answer(200)

    def do_GET(self):
        self.query("SELECT to_json(note) FROM notes WHERE name = :'name'")

    # Twice is the same as once, so HAProxy may repeat it at another replica.
    def do_PUT(self):
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > LONGEST_NOTE:
            return self.answer(400, error=f"a note needs a Content-Length of at most {LONGEST_NOTE}")
        self.query(
            """INSERT INTO notes VALUES (:'name', :'note')
            ON CONFLICT (name) DO UPDATE SET note = excluded.note RETURNING to_json(note)""",
            note=self.rfile.read(int(length)).decode(errors="replace"),
        )

    def query(self, script, **values):
        try:
            row = sql(DATABASE, script, name=self.path[1:], **values)
        except ValueError:
            return self.answer(400, error="text can't hold a NUL")
        except subprocess.SubprocessError:
            return self.answer(500, error="the database failed")
        if not row:
            return self.answer(404, error="no such note")
        self.answer(200, note=json.loads(row))

    def answer(self, status, **fields):
        body = json.dumps({"replica": REPLICA, **fields}).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        pass


class Server(ThreadingHTTPServer):
    daemon_threads = False  # So closing it waits for the requests that it has accepted.
    request_queue_size = 128


def detach():
    if child := os.fork():
        (HOME / "pid").write_text(f"{child}\n")
        os._exit(0)
    os.setsid()
    os.chdir(HOME)
    with open("log", "a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


# Replicas start side by side, and take turns by the lock.
sql("app", "SELECT pg_advisory_lock(1); CREATE TABLE IF NOT EXISTS notes (name text PRIMARY KEY, note text NOT NULL)")
with Server(("127.0.0.1", int(sys.argv[1])), Notes) as server:
    signal.signal(signal.SIGTERM, lambda *_: threading.Thread(target=server.shutdown).start())
    detach()
    server.serve_forever(poll_interval=0.1)
