"""Saves a picture of a report: python benchmarks/screenshot.py REPORT.html PICTURE.png [HEIGHT]"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright


def main(report: str, picture: str, height: str | None = None) -> None:
    """The whole page, or its top `height` pixels."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": int(height or 900)})
        page.goto(Path(report).absolute().as_uri())
        page.screenshot(path=picture, full_page=height is None)


if __name__ == "__main__":
    main(*sys.argv[1:])
