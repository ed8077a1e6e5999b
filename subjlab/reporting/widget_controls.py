"""The parts of the rating widget that display an item and take one question's answer."""

import html
import io
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd
from PIL import Image

from subjlab.core.panel import Panel
from subjlab.core.questions import EMPTY_LABEL_SET, MultilabelQuestion, Question
from subjlab.io.sheet_layout import describe_answer_format, list_choices

# A scale from 0 to 10 fits on one row of buttons. A longer list of single answers is a drop-down.
MAX_BUTTON_COUNT = 11
# These keep the item, the answers and the buttons on one laptop screen.
MAX_CONTENT_HEIGHT, MAX_LABELS_HEIGHT = "400px", "200px"
# Other formats, such as TIFF, are converted to PNG.
BROWSER_IMAGE_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")
ERROR_STYLE = "color: var(--jp-error-color1, red);"


def format_html(text: object, style: str = "") -> str:
    """Return HTML that displays ``text`` literally, with its line breaks."""
    base_style = "white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.5;"
    return f'<div dir="auto" style="{base_style} {style}">{html.escape(str(text))}</div>'


class AnswerControl:
    """One question's input: toggle buttons, a drop-down, or a text box for a number."""

    def __init__(self, question: Question) -> None:
        self.separator = question.separator if isinstance(question, MultilabelQuestion) else None
        self.buttons: dict[str, widgets.ToggleButton] = {}
        choices = list(map(str, list_choices(question)))
        if not choices:
            self.input = widgets.Text()
        elif len(choices) > MAX_BUTTON_COUNT and self.separator is None:
            self.input = widgets.Dropdown(options=["", *choices])
        else:
            for choice in choices:
                layout = {"width": "auto", "min_width": "3em"}
                self.buttons[choice] = widgets.ToggleButton(description=choice, layout=layout)
                self.buttons[choice].observe(self.handle_toggle, "value")
            layout = {"flex_flow": "row wrap", "max_height": MAX_LABELS_HEIGHT}
            self.input = widgets.Box(list(self.buttons.values()), layout=layout)
        title = format_html(question.name, "font-weight: bold; margin-top: 0.5em;")
        hint = format_html(describe_answer_format(question), "opacity: 0.7;")
        self.view = widgets.VBox([widgets.HTML(title + hint), self.input])

    def handle_toggle(self, change: Any) -> None:
        """Highlight a selected button, and release the buttons that it excludes."""
        change.owner.button_style = "info" if change.new else ""
        if not change.new:
            return
        selected = change.owner.description
        for choice, button in self.buttons.items():
            is_exclusive = self.separator is None or EMPTY_LABEL_SET in (choice, selected)
            if choice != selected and is_exclusive:
                button.value = False

    def get_answer(self) -> str:
        """Return the answer as a cell of the ratings file, which is empty if there is none."""
        if not self.buttons:
            return self.input.value
        selected = [choice for choice, button in self.buttons.items() if button.value]
        return (self.separator or "").join(selected)

    def set_answer(self, answer: str) -> None:
        """Display a cell of the ratings file. An answer that is not a choice clears the input."""
        if self.buttons:
            selected = answer.split(self.separator) if self.separator else [answer]
            for choice, button in self.buttons.items():
                button.value = choice in selected
        elif isinstance(self.input, widgets.Dropdown) and answer not in self.input.options:
            self.input.value = ""
        else:
            self.input.value = answer


class ItemDisplay:
    """The id, texts and images of one item at a time."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.text = widgets.HTML()
        layout = {"max_height": MAX_CONTENT_HEIGHT, "max_width": "100%", "object_fit": "contain"}
        self.images = [widgets.Image(layout=layout) for _ in panel.images.columns]
        self.gallery = widgets.Box(layout={"flex_flow": "row wrap", "align_items": "flex-start"})
        self.view = widgets.VBox([self.text, self.gallery])

    def show_item(self, item_index: int) -> None:
        """Display the item at ``item_index``, and name any image that cannot be read."""
        blocks = [format_html(self.panel.items[item_index], "font-weight: bold; font-size: 1.2em;")]
        for name, column in self.panel.texts.items():
            if pd.notna(text := column.iloc[item_index]):
                blocks.append(format_html(name, "opacity: 0.7;"))
                style = f"max-height: {MAX_CONTENT_HEIGHT}; overflow: auto; font-size: 1.1em;"
                blocks.append(format_html(text, style))
        visible_images = []
        for image, (_, column) in zip(self.images, self.panel.images.items(), strict=True):
            if pd.isna(path := column.iloc[item_index]) or not path:
                continue
            try:
                image.format, image.value = read_browser_image(Path(path))
                visible_images.append(image)
            except OSError, ValueError, Image.DecompressionBombError:
                blocks.append(format_html(f"The image {path} cannot be read.", ERROR_STYLE))
        self.text.value = "".join(blocks)
        self.gallery.children = visible_images


def read_browser_image(path: Path) -> tuple[str, bytes]:
    """Return the format and the content of an image that a browser can display."""
    with Image.open(path) as image:
        image.load()
        if image.format in BROWSER_IMAGE_FORMATS:
            return image.format.lower(), path.read_bytes()
        buffer = io.BytesIO()
        (image if image.mode in PNG_MODES else image.convert("RGB")).save(buffer, "PNG")
    return "png", buffer.getvalue()
