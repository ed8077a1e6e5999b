"""The report's page: its opening against its tables, its size limits, and its use in Chromium."""

import re
import shutil
from html import unescape

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import subjlab
from subjlab.reporting import Chapter, attachments
from subjlab.reporting import chapter as chapter_module
from tests.io.helpers import expect_input_error

BROWSER_PATH = shutil.which("chromium") or shutil.which("chromium-browser")
BROWSER_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 390, "height": 664}
MIN_LEGIBLE_FIGURE_WIDTH = 700


def read_table(directory, name):
    return pd.read_csv(directory / "report" / "figures" / f"{name}.csv", dtype={"item": str})


def test_opening_agrees_with_the_tables_and_the_saved_model(built_directory):
    html = (built_directory / "report" / "report.html").read_text(encoding="utf-8")
    opening = unescape(html.partition("<h2>What was read")[0])
    actions = re.findall(r"<li>(.+?) <a href", opening)
    raters = read_table(built_directory, "01_raters")
    (poor_rater,) = raters["rater"][raters["verdict"] != "reliable"]
    batch = read_table(built_directory, "04_next_batch")
    assert actions[:2] == [
        f"Retrain or replace {poor_rater}: no better than chance.",
        f"Rate next: a batch of {len(batch)} ratings on {batch['item'].nunique()} items.",
    ]
    has_doubts = (built_directory / "report" / "figures" / "01_recheck.csv").exists()
    assert (
        ("No rating stands out" not in opening) == actions[2].startswith("Re-check") == has_doubts
    )
    assert "Reliable: the other 3." in opening
    states = read_table(built_directory, "01_states")
    assert f"Usable ({(states['verdict'] == 'usable').sum()} of {len(states)})" in opening
    for row in states.itertuples():
        assert re.search(
            rf"{re.escape(row.state)}</th>.*?>{row.alpha:.2f}<.*?>{row.concordance:.2f}<", opening
        )
    zones = subjlab.load_model(built_directory / "report" / "model.npz").zones_
    is_open = {"present": zones["present_above"] < 1, "absent": zones["absent_below"] > 0}
    has_answers = any(mask.any() for mask in is_open.values())
    assert ("“unsure” throughout" in opening) != has_answers
    for answer, mask in is_open.items():
        if f"never says “{answer}”" in opening:
            assert not mask.all()
    assert (
        html.index('id="chapter-04"') < html.index('id="appendix"') < html.index('id="chapter-03"')
    )


def test_page_says_what_it_left_out(monkeypatch):
    monkeypatch.setattr(attachments, "MAX_TABLE_ROW_COUNT", 2)
    monkeypatch.setattr(attachments, "MAX_MAIN_FILE_BYTES", 3)
    contents = {"labels.csv": b"item\n1\n", "t.csv": b"item,doubt\n007,0.5\n'=1,0.25\nc,1\n"}
    files = attachments.Attachments(contents, {name: name for name in contents})
    assert files.format_download("labels.csv", "Labels") == ""
    html = files.format_whole_table(
        "t.csv", {"caption": "T.", "whole_table": [["item", "doubt"], {"doubt": "float64"}, 2]}
    )
    assert re.findall(r"<td.*?>(.*?)</td>", html) == ["007", "0.50", "=1", "0.25"]
    assert [omission.split(" (")[0] for omission in files.omissions] == [
        "labels.csv",
        "1 rows of t.csv",
    ]


def test_earlier_model_is_removed_when_there_is_none(tmp_path):
    chapter = Chapter(2, tmp_path)
    chapter.output_directory.write_file("model.npz", b"earlier")
    chapter.save_model(None)
    assert not (tmp_path / "model.npz").exists()


def test_edited_parameter_of_the_wrong_type_is_refused_at_once():
    with expect_input_error("max_error must be a number", "'0.2'"):
        chapter_module.validate_edited_parameters({"max_error": "0.2"})


@pytest.fixture(scope="module")
def browser():
    if BROWSER_PATH is None:
        pytest.skip("The browser tests need Chromium, which is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER_PATH, args=BROWSER_ARGUMENTS)


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_page_works_offline(browser, built_directory, viewport):
    page, requests, errors = browser.new_page(viewport=viewport), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("dialog", lambda dialog: errors.append(dialog.message))
    url = (built_directory / "report" / "report.html").as_uri()
    page.goto(url)

    overview = page.locator(".overview").bounding_box()
    assert overview["y"] + overview["height"] < viewport["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
    assert page.locator("img").first.bounding_box()["width"] >= MIN_LEGIBLE_FIGURE_WIDTH
    page.locator(".actions a").first.click()
    assert page.locator("section:target h3").inner_text() == "Raters"

    batch = read_table(built_directory, "04_next_batch")
    table = page.locator("section:has(> h3:text('The next batch')) .searchable")
    table.locator("input").fill("NEW ITEM")
    assert (
        table.locator("tbody tr:visible").count() == batch["reason"].str.contains("new item").sum()
    )
    table.locator("input").fill("no such text")
    assert table.locator("output").inner_text() == f"0 of {len(batch)} rows"

    for label, name in zip(
        attachments.MAIN_FILE_LABELS.values(), attachments.MAIN_FILE_LABELS, strict=True
    ):
        with page.expect_download() as download:
            page.locator("#downloads").get_by_text(label).click()
        assert download.value.suggested_filename == name
        assert (
            download.value.path().read_bytes() == (built_directory / "report" / name).read_bytes()
        )
    assert [request for request in requests if not request.startswith(("data:", url))] == []
    assert errors == []


def test_page_reads_without_its_script_and_in_print(browser, built_directory):
    page = browser.new_page(java_script_enabled=False)
    page.goto((built_directory / "report" / "report.html").as_uri())
    page.emulate_media(media="print")
    assert page.locator("input").count() == 0
    assert page.locator("section:has(> h3:text('The next batch')) tbody tr:visible").count() == 12
