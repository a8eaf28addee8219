import json
import os
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest


@pytest.mark.slow
def test_the_demo_serves_on_loopback_behind_a_token_whatever_the_settings(tmp_path):
    settings = {"IdentityProvider": {"token": ""}, "ServerApp": {"ip": "127.0.0.2"}}
    (tmp_path / "jupyter_server_config.json").write_text(json.dumps(settings))
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(tmp_path))
    no_browser = {"BROWSER": f"{sys.executable} -c pass %s"}
    command = [sys.executable, "-m", "refclean", "demo"]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders | no_browser) as demo:
        try:
            deadline = time.monotonic() + 300
            while not list(tmp_path.glob("jpserver-*-open.html")):
                assert demo.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.2)
            server = json.loads(next(tmp_path.glob("jpserver-*.json")).read_text())
            assert server["url"].startswith("http://127.0.0.1:")
            address, fetch = (
                f"{server['url']}api/contents/tutorial.ipynb",
                build_opener(ProxyHandler({})).open,
            )
            with pytest.raises(HTTPError, match="403"):
                fetch(address, timeout=60)
            assert (
                json.load(fetch(f"{address}?token={server['token']}", timeout=60))["type"]
                == "notebook"
            )
        finally:
            demo.terminate()
