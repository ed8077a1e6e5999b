"""Tests of ``RatingWidget``, driven through its controls and its methods."""

import html
from pathlib import Path
from unittest.mock import Mock

import ipywidgets
import pandas as pd
import pytest
from PIL import Image

from subjlab import InputError, RatingWidget, read_panel
from subjlab.reporting import widgets
from tests.io.rating_study import ITEMS, TEXTS, build_content_panel, get_rater_scores, read_study


@pytest.fixture
def panel(tmp_path):
    return build_content_panel(tmp_path)


@pytest.fixture
def output_path(tmp_path):
    return tmp_path / "answers" / "mine.csv"


def find_widgets(view, widget_type):
    matches = [view] if isinstance(view, widget_type) else []
    children = getattr(view, "children", ())
    return matches + [match for child in children for match in find_widgets(child, widget_type)]


def find_button(widget, label):
    buttons = find_widgets(widget.view, ipywidgets.Button | ipywidgets.ToggleButton)
    (button,) = (button for button in buttons if button.description == label)
    return button


def press_buttons(widget, *labels):
    for label in labels:
        button = find_button(widget, label)
        if isinstance(button, ipywidgets.Button):
            button.click()
        else:
            button.value = not button.value


def get_html(widget):
    return "".join(block.value for block in find_widgets(widget.view, ipywidgets.HTML))


def rate_items(widget, item_count):
    items = []
    for _ in range(item_count):
        items.append(widget.current_item)
        widget.save_answers({"stars": 3})
    return items


def test_controls_save_every_question_type(panel, output_path):
    widget = RatingWidget(panel, "=cy", output_path)
    item = widget.current_item
    find_widgets(widget.view, ipywidgets.Dropdown)[0].value = "=2+2"
    find_widgets(widget.view, ipywidgets.Text)[0].value = " 1.125 "
    press_buttons(widget, "2", "4", "yes", "eel", "(none)", "cat", "owl", "high", "Save")
    returned = read_study(output_path)
    expected = {"genre": 29, "length": 1.125, "spam": 1, "stars": 4, "tone": 3}
    assert get_rater_scores(returned, "=cy") == {item: expected | {"tags=cat": 1, "tags=owl": 1}}
    assert returned.questions == panel.questions
    assert widget.current_item != item
    assert not find_button(widget, "cat").value

    press_buttons(widget, "Undo")
    assert widget.current_item == item
    assert find_button(widget, "cat").value
    assert read_study(output_path).rating_count == panel.rating_count


def test_invalid_form_shows_error_and_keeps_input(panel, output_path):
    widget = RatingWidget(panel, "cy", output_path)
    content = output_path.read_bytes()
    press_buttons(widget, "Save")
    assert "No question is answered" in get_html(widget)
    find_widgets(widget.view, ipywidgets.Text)[0].value = "51"
    press_buttons(widget, "4", "Save")
    assert "is not an answer to length" in get_html(widget)
    assert find_button(widget, "4").value
    assert output_path.read_bytes() == content


@pytest.mark.parametrize(
    "answers", [{"stars": 2.5}, {"length": "inf"}, {"tags": ["emu"]}, {"spam": 7}, {"x": 1}, 3]
)
def test_save_answers_rejects_invalid_answers(panel, output_path, answers):
    widget = RatingWidget(panel, "cy", output_path)
    with pytest.raises(InputError):
        widget.save_answers(answers)
    assert read_study(output_path).rating_count == panel.rating_count


def test_texts_are_escaped_and_images_are_shown_or_named(panel, output_path):
    Path(panel.images["photo"]["n0"]).write_text("not an image")
    Image.new("CMYK", (4, 4)).save(panel.images["photo"]["n1"], "TIFF")
    widget = RatingWidget(panel, "cy", output_path)
    pages, images = {}, {}
    while (item := widget.current_item) is not None:
        pages[item] = get_html(widget)
        images[item] = [bytes(image.value) for image in find_widgets(widget.view, ipywidgets.Image)]
        widget.skip_item()
    assert sorted(pages) == sorted(ITEMS)
    assert html.escape(TEXTS[1]) in pages[ITEMS[1]]
    assert "<b>" not in pages[ITEMS[1]]
    assert images["007"] == [Path(panel.images["photo"]["007"]).read_bytes()]
    assert images["n1"][0].startswith(b"\x89PNG")
    assert images["n0"] == []
    assert "5.png cannot be read" in pages["n0"]
    assert find_button(widget, "Save").disabled
    press_buttons(widget, "Undo")
    assert widget.current_item == list(pages)[-1]


def test_undo_keeps_rows_that_others_appended(panel, output_path):
    first, second = (RatingWidget(panel, rater, output_path) for rater in ("cy", "dee"))
    first_items, second_items = rate_items(first, 2), rate_items(second, 3)
    first.undo_action()
    second_items += rate_items(second, 1)
    returned = read_study(output_path)
    assert set(get_rater_scores(returned, "cy")) == {first_items[0]}
    assert set(get_rater_scores(returned, "dee")) == set(second_items)
    first.undo_action()
    with pytest.raises(InputError, match="no answer or skip to undo"):
        first.undo_action()


@pytest.mark.parametrize("anonymous", [False, True])
@pytest.mark.parametrize("is_reread", [False, True])
def test_restart_resumes_and_plans_with_saved_answers(
    output_path, monkeypatch, anonymous, is_reread
):
    panel = read_study(anonymous=anonymous)
    rater = None if anonymous else "cy"
    items = rate_items(RatingWidget(panel, rater, output_path, batch_size=4), 5)
    output_path.write_bytes(output_path.read_bytes().rstrip())
    plan_spy = Mock(wraps=widgets.plan)
    monkeypatch.setattr(widgets, "plan", plan_spy)
    current_panel = read_study(output_path, anonymous=anonymous) if is_reread else panel
    widget = RatingWidget(current_panel, rater, output_path, batch_size=4)
    assert "5 items saved" in get_html(widget)
    items += rate_items(widget, 7)
    assert sorted(items) == sorted(ITEMS)
    assert widget.current_item is None
    row_counts = [len(call.args[0].scores) - len(panel.scores) for call in plan_spy.call_args_list]
    assert row_counts == [5, 9, 12]
    returned = read_study(output_path, anonymous=anonymous)
    assert sorted(get_rater_scores(returned, rater or "mine")) == sorted(ITEMS)


def test_known_rater_with_numeric_ids_gets_only_unrated_items(output_path):
    ratings = pd.DataFrame({"item": [1, 2, 1], "rater": [10, 10, 20], "stars": [1, 5, 2]})
    widget = RatingWidget(read_panel(ratings), 20, output_path)
    assert rate_items(widget, 1) == [2]
    with pytest.raises(InputError, match="No item is left"):
        widget.skip_item()
    expected = {"1": {"stars": 2}, "2": {"stars": 3}}
    assert get_rater_scores(read_panel([ratings, output_path]), "20") == expected


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda content: b"item,rater,stars\na,cy,1\n", "does not have the header"),
        (lambda content: content + b"z,cy,,,,3,,,\n", "has the item 'z'"),
        (lambda content: content + b"n0,cy,,,,9,,,\n", "'9' is not an answer to stars"),
        (lambda content: content + b"n0,cy\n", "line 2: expected 9 fields"),
        (lambda content: content + b"\xff\n", "not valid CSV"),
    ],
)
def test_unusable_file_is_rejected_and_unchanged(panel, output_path, edit, expected_message):
    RatingWidget(panel, "cy", output_path)
    content = edit(output_path.read_bytes())
    output_path.write_bytes(content)
    with pytest.raises(InputError, match=expected_message):
        RatingWidget(panel, "cy", output_path)
    assert output_path.read_bytes() == content


@pytest.mark.parametrize(
    "arguments",
    [{"panel": "a.csv"}, {"rater": None}, {"rater": " "}, {"output_path": "a.xlsx"}]
    + [{"batch_size": 0}],
)
def test_invalid_parameter_is_named(panel, output_path, arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        RatingWidget(**{"panel": panel, "rater": "cy", "output_path": output_path} | arguments)
    assert not output_path.exists()


def test_plain_text_output_does_not_depend_on_state(panel, output_path):
    widget = RatingWidget(panel, "cy", output_path)
    text = widget._repr_mimebundle_()["text/plain"]
    rate_items(widget, 1)
    bundle = widget._repr_mimebundle_()
    assert bundle["text/plain"] == text
    assert bundle["application/vnd.jupyter.widget-view+json"]["model_id"] == widget.view.model_id
