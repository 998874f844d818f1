"""Render the README's screenshot of the web page, with the real server and a sample catalog.

python scripts/take_screenshot.py
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

CATALOG_CSV = """\
name,maker,price,glaze,care
espresso cup,Amber Pottery,12.50,iron red,dishwasher safe
teapot,Birch Studio,48.00,celadon,wash by hand
vase,Holt & Daughters,65.00,cobalt blue,wipe clean
"""
QUESTIONS = ("What is lying on the saucer?", "Who made this?")


def capture_screenshot(url: str, output_path: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 720}, device_scale_factor=1.5)
        page.goto(url)
        page.get_by_role("button", name="Try the example").click()
        for question in QUESTIONS:
            page.get_by_label("Question").fill(question)
            page.keyboard.press("Enter")
            answer = page.get_by_role("article", name=question)
            print(question, answer.locator(".answer-text").inner_text())
        answer.get_by_role("button", name="Where it looked").click()
        page.screenshot(path=output_path, animations="disabled")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="default")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs/page.png")
    arguments = parser.parse_args()
    command = [sys.executable, "-m", "vkmn"]
    with tempfile.TemporaryDirectory() as directory:
        knowledge_base_path, table_path = Path(directory, "shop.kb"), Path(directory, "shop.csv")
        table_path.write_text(CATALOG_CSV)
        subprocess.run([*command, "kb", "add", knowledge_base_path, table_path], check=True)
        serve_command = [
            *command,
            "serve",
            "--port",
            "0",
            "--facts",
            str(knowledge_base_path),
            "--model",
            arguments.model,
        ]
        with subprocess.Popen(serve_command, stdout=subprocess.PIPE, text=True) as server:
            assert server.stdout
            try:
                if not (url := server.stdout.readline().strip()):
                    sys.exit("The server did not start.")
                capture_screenshot(url, arguments.out)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
