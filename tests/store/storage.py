"""Other makers' S3, as a proxy in front of MinIO that shows their differences."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx

_FOREIGN = (
    "<Contents><Key>{}</Key><LastModified>2020-01-01T00:00:00Z</LastModified><ETag>a</ETag><Size>1</Size></Contents>"
)


class OtherStorage(ThreadingHTTPServer):
    """Like Google's, it has no bulk delete, and answers 404 to deleting what is not there.

    Its listings include `foreign` keys, which MinIO would not store.
    """

    def __init__(self, minio_url):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.minio = httpx.Client(base_url=minio_url, trust_env=False)
        self.stored, self.foreign = set(), []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.minio.close()


class _Relay(BaseHTTPRequestHandler):
    def relay(self):
        body, url = self.rfile.read(int(self.headers.get("Content-Length", 0))), urlsplit(self.path)
        if self.command == "POST" or (self.command == "DELETE" and url.path not in self.server.stored):
            return self.send_error(400 if self.command == "POST" else 404)
        if self.command in ("PUT", "DELETE"):
            (self.server.stored.add if self.command == "PUT" else self.server.stored.discard)(url.path)
        answer = self.server.minio.request(self.command, self.path, headers=self.headers.items(), content=body)
        content = answer.content.replace(b"</ListBucketResult>", self.listed(url.query) + b"</ListBucketResult>")
        self.send_response(answer.status_code)
        for name in answer.headers.keys() & {"etag", "last-modified", "x-amz-version-id"}:
            self.send_header(name, answer.headers[name])
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return self.wfile.write(content)

    def listed(self, query):
        asked = {name: value for name, (value,) in parse_qs(query).items()}
        prefix, entries = asked.get("prefix", ""), []
        for key in self.server.foreign:
            if key.startswith(prefix) and key > asked.get("start-after", ""):
                folder, slash, _ = key.removeprefix(prefix).partition("/")
                rolled_up = f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"
                entries.append(rolled_up if slash and "delimiter" in asked else _FOREIGN.format(key))
        return "".join(entries).encode()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, *_):
        pass
