"""`python -m tests.rigs.doc_pictures` makes docs/images/ from the demo, with tmux and chromium."""

import io
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.rigs.browser import chromium
from tests.rigs.terminal import Terminal

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
GPUEFF = [sys.executable, "-m", "gpueff"]
TERMINAL_PAGE = """<meta charset="utf-8"><pre style="display: inline-block; margin: 0;
    padding: 12px; font: 15px/1.17 'DejaVu Sans Mono'; color: {foreground};
    background: {background}">{code}</pre>"""


def save(name, png):
    with Image.open(io.BytesIO(png)) as image:
        small = image.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / f"{name}.png", optimize=True)


def demo(*words):
    subprocess.run([*GPUEFF, "demo", *map(str, words)], check=True, capture_output=True)


def live_view():
    with Terminal() as terminal:
        terminal.start(shlex.join([*GPUEFF, "watch", "--demo"]))
        terminal.wait_for("q quits")
        screen = Text.from_ansi(terminal.screen(colors=True).rstrip("\n"))
    console = Console(record=True, file=io.StringIO(), width=80)
    console.print(screen, end="")
    return console.export_html(theme=MONOKAI, inline_styles=True, code_format=TERMINAL_PAGE)


def main():
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        plot, job, site = (Path(directory, name) for name in ("plot.png", "job.html", "site.html"))
        page = browser.new_page(viewport={"width": 1000, "height": 660})
        page.set_content(live_view())
        save("watch", page.locator("pre").screenshot())
        demo("48215", "--plot", plot)
        save("plot", plot.read_bytes())
        demo("48213", "--html", job)
        page.goto(job.as_uri())
        save("job-page", page.screenshot(full_page=True))
        demo("--site-report", "--html", site)
        page.set_viewport_size({"width": 1000, "height": 900})  # Down to the plan.
        page.goto(site.as_uri())
        save("site-report", page.screenshot())


if __name__ == "__main__":
    main()
