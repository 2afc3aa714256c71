"""A MinIO server of a test's own, on a free port of the loopback interface.

The clients get an environment that names it and nothing else: no configuration file, no proxy and
no look-up of instance metadata.
"""

import http.client
import os
import socket
import subprocess
from pathlib import Path

from harness.volume import BUILD, TIMEOUT, wait_until

# `make test-cloud` installs minio and aws there.
PROGRAMS = Path(os.environ.get("CRCFS_CLOUD_TOOLS", BUILD / "cloud")) / "bin"
REGION = "us-east-1"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Minio:
    def __init__(self, home):
        self.home, self.daemon, self.port = home, None, None
        self.user, self.password = "tester", os.urandom(12).hex()
        self.log_path = home / "log"

    def start(self):
        """Another process may take the port between its choice and its use."""
        for _ in range(5):
            self.port = free_port()
            with open(self.log_path, "wb") as log:
                self.daemon = subprocess.Popen(
                    [PROGRAMS / "minio", "server", "--address", f"127.0.0.1:{self.port}",
                     self.home / "data"],
                    env={"HOME": self.home, "PATH": os.environ["PATH"],
                         "MINIO_ROOT_USER": self.user, "MINIO_ROOT_PASSWORD": self.password,
                         "MINIO_SITE_REGION": REGION, "MINIO_UPDATE": "off",
                         "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"},
                    stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            wait_until(lambda: self.daemon.poll() is not None or self._is_ready(), "MinIO")
            if self.daemon.poll() is None:
                return self
        raise AssertionError(self.log_path.read_text())

    def close(self):
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait(TIMEOUT)

    def _is_ready(self):
        """It prints its address once it has the port, so no other server is ever asked."""
        if f"API: http://127.0.0.1:{self.port}" not in self.log_path.read_text():
            return False
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        finally:
            connection.close()

    @property
    def environment(self):
        """For aws, and for rclone, which knows the server as `s3:`."""
        endpoint = f"http://127.0.0.1:{self.port}"
        remote = {"TYPE": "s3", "PROVIDER": "Minio", "ENDPOINT": endpoint, "REGION": REGION,
                  "ENV_AUTH": "false", "ACCESS_KEY_ID": self.user,
                  "SECRET_ACCESS_KEY": self.password}
        return {"PATH": f"{PROGRAMS}:{os.environ['PATH']}",
                "AWS_ENDPOINT_URL": endpoint, "AWS_DEFAULT_REGION": REGION,
                "AWS_ACCESS_KEY_ID": self.user, "AWS_SECRET_ACCESS_KEY": self.password,
                "AWS_EC2_METADATA_DISABLED": "true", "AWS_MAX_ATTEMPTS": "1", "AWS_PAGER": "",
                "AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "RCLONE_CONFIG": os.devnull, "RCLONE_RETRIES": "1", "RCLONE_LOW_LEVEL_RETRIES": "1",
                **{f"RCLONE_CONFIG_S3_{name}": value for name, value in remote.items()}}
