import json
import os
import socket
import subprocess
import sys
import time
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest


def listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
def test_the_lab_is_on_loopback_behind_a_token_and_keeps_its_tabs_apart(here):
    settings = {"IdentityProvider": {"token": ""}, "ServerApp": {"ip": "127.0.0.2"}}
    (here / "jupyter_server_config.json").write_text(json.dumps(settings))
    folders = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"], str(here))
    no_browser = {"BROWSER": f"{sys.executable} -c pass %s"}
    (here / "study.yml").write_text(
        "raster: mosaic.tif\nreference: {path: plots.gpkg, label: cover}"
    )
    command = [sys.executable, "-m", "refclean", "review"]
    (here / "kernels/python3").mkdir(parents=True)
    other = {"argv": ["no-such-python"], "display_name": "Other", "language": "python"}
    (here / "kernels/python3/kernel.json").write_text(json.dumps(other))
    env = os.environ | folders | no_browser | {"JUPYTER_PATH": str(here)}
    with subprocess.Popen(command, cwd=here, env=env, stdout=subprocess.PIPE, text=True) as lab:
        try:
            printed = next(line for line in lab.stdout if "http://" in line).split()[-1]
            deadline = time.monotonic() + 300

            def wait_until(condition):
                while not condition():
                    assert lab.poll() is None
                    assert time.monotonic() < deadline
                    time.sleep(0.2)

            wait_until(lambda: list(here.glob("jpserver-*-open.html")))
            server = json.loads(next(here.glob("jpserver-*.json")).read_text())
            assert server["url"].startswith("http://127.0.0.1:")
            wait_until(lambda: listens(server["port"]))  # Jupyter writes its files first.
            address, fetch = (
                f"{server['url']}api/contents/study-review.ipynb",
                build_opener(ProxyHandler({})).open,
            )
            with pytest.raises(HTTPError, match="403"):
                fetch(address, timeout=60)
            assert (
                json.load(fetch(f"{address}?token={server['token']}", timeout=60))["type"]
                == "notebook"
            )
            assert fetch(printed, timeout=60).url == printed
            kernels = fetch(f"{server['url']}api/kernelspecs?token={server['token']}", timeout=60)
            assert json.load(kernels)["kernelspecs"]["python3"]["spec"]["argv"][0] == sys.executable
            tabs = json.dumps({"data": {}, "metadata": {"id": "default"}}).encode()
            saving = f"{server['url']}lab/api/workspaces/default?token={server['token']}"
            assert fetch(Request(saving, tabs, method="PUT"), timeout=60).status == 204
            assert not list(here.rglob("*.jupyterlab-workspace"))
        finally:
            lab.terminate()
