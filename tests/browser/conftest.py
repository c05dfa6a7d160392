"""A real JupyterLab on loopback, serving a copy of the notebooks to a real Chromium."""

import ast
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

from tools.kernels import NOTEBOOKS

PATIENCE = 120  # seconds
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    # Without this, cells outside the window are not in the page.
    "notebook-extension/tracker": {"windowingMode": "none"},
    "docmanager-extension/plugin": {"autosave": False},
}


class Lab:
    def __init__(self, folder, url, token, browser):
        self.folder, self.url, self.token, self.browser = folder, url, token, browser

    def open(self, name):
        page = self.browser.new_page(viewport={"width": 1280, "height": 1100})
        page.set_default_timeout(PATIENCE * 1000)
        page.goto(f"{self.url}doc/tree/{name}?reset&token={self.token}")
        page.wait_for_function(f"{Notebook.PANEL}?.sessionContext?.isReady")
        return Notebook(page)

    def write(self, name, *sources):
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
        cells = [nbformat.v4.new_code_cell(source.strip()) for source in sources]
        (self.folder / name).parent.mkdir(exist_ok=True)
        nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.folder / name)
        return name


class Notebook:
    PANEL = "window.jupyterapp?.shell.currentWidget"

    def __init__(self, page):
        self.page = page

    def command(self, name, **arguments):
        script = "([name, args]) => window.jupyterapp.commands.execute(name, args).then(() => {})"
        self.page.evaluate(script, [name, arguments])

    def run_all(self):
        """Run All, as a reader would. It goes past cells tagged `raises-exception`."""
        self.page.wait_for_function(
            f"{self.PANEL}.sessionContext.session?.kernel?.status == 'idle'"
        )
        self.command("notebook:clear-all-cell-outputs")
        self.command("notebook:run-all-cells")
        # The command returns at the first exception, while the later cells are still queued.
        self.page.wait_for_function(
            f"""[...{self.PANEL}.model.cells]
                .filter(cell => cell.type == 'code' && cell.sharedModel.source)
                .every(cell => cell.executionCount)"""
        )

    def evaluate(self, expression):
        """The value, through JSON, of a Python expression in the notebook's kernel."""
        reply = self.page.evaluate(
            f"""async value => (await {self.PANEL}.sessionContext.session.kernel.requestExecute(
                {{code: '', silent: true, user_expressions: {{value}}}}).done).content""",
            f"__import__('json').dumps({expression})",
        )["user_expressions"]["value"]
        assert reply["status"] == "ok", reply
        return json.loads(ast.literal_eval(reply["data"]["text/plain"]))

    def run_cell(self, index, source):
        """Replace a cell's text, run it, and return the element that holds its outputs."""
        self.page.evaluate(
            f"""([index, source]) => {{
                const panel = {self.PANEL};
                panel.content.activeCellIndex = index;
                panel.content.deselectAll();
                panel.model.cells.get(index).sharedModel.setSource(source);
            }}""",
            [index, source],
        )
        self.command("notebook:run-cell")
        return self.page.locator(".jp-Cell").nth(index).locator(".jp-OutputArea")

    def use_theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        self.page.wait_for_function(f"document.body.dataset.jpThemeName == 'JupyterLab {name}'")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")

    def pictures(self, within=None):
        """The embedded pictures, each of which must have been decoded and given room."""
        images = (within or self.page).locator('img[src^="data:image/"]')
        widths = images.evaluate_all(
            "all => Promise.all(all.map(i => i.decode().then(() => i.width || i.naturalWidth)))"
        )
        assert all(width > 50 for width in widths), widths
        return images

    def photograph(self, element, name):
        """Set WHYGRAD_SCREENSHOTS to a folder to see what the tests saw."""
        if folder := os.environ.get("WHYGRAD_SCREENSHOTS"):
            element.screenshot(path=Path(folder, f"{name}.png"))

    def close(self):
        self.page.evaluate("window.jupyterapp.serviceManager.sessions.shutdownAll()")
        self.page.close()


@pytest.fixture(scope="session")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        # Nothing but the loopback address resolves, so no test can depend on a network.
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        offline += ["--disable-background-networking", "--no-proxy-server"]
        yield driver.chromium.launch(executable_path=chromium, args=offline)


@pytest.fixture(scope="session")
def lab(browser, tmp_path_factory):
    home, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex(16)
    folder = shutil.copytree(NOTEBOOKS, home / "notebooks")
    for plugin, values in SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    # A new data folder has a new signing key, so every notebook is untrusted, as in a fresh clone.
    places = {f"JUPYTER_{name}_DIR": home / name for name in ("CONFIG", "DATA", "RUNTIME")}
    places |= {"JUPYTERLAB_SETTINGS_DIR": home / "settings", "JUPYTERLAB_WORKSPACES_DIR": home}
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={folder}"),
        *("--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    environment = os.environ | {name: str(path) for name, path in places.items()}
    with open(log := home / "server.log", "w") as output:
        server = subprocess.Popen(
            command, env=environment | {"JUPYTER_TOKEN": token}, stdout=output, stderr=output
        )
    try:
        deadline = time.monotonic() + PATIENCE
        while "is running at" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        (info,) = (home / "RUNTIME").glob("jpserver-*.json")
        yield Lab(folder, json.loads(info.read_text())["url"], token, browser)
    finally:
        server.terminate()
        try:
            server.wait(15)
        except subprocess.TimeoutExpired:  # It sometimes hangs on the way out.
            server.kill()
            server.wait()


@pytest.fixture
def open_notebook(lab):
    opened = []

    def open_one(name):
        opened.append(lab.open(name))
        return opened[-1]

    yield open_one
    for notebook in opened:
        notebook.close()
