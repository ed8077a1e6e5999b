"""``RatingWidget``: rate planned items inside JupyterLab."""

import os
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
import pandas as pd

from subjlab.active.planning import plan
from subjlab.active.validation import validate_random_state
from subjlab.core.errors import InputError
from subjlab.core.panel import Panel
from subjlab.core.scale_words import fold_text
from subjlab.core.text import format_count
from subjlab.core.validation import validate_number
from subjlab.io.cells import convert_to_text
from subjlab.io.rating_file import RatingFile, RatingRow, format_answers
from subjlab.reporting.widget_controls import ERROR_STYLE, AnswerControl, ItemDisplay, format_html


class Action(NamedTuple):
    """A step that can be undone: an item was either skipped or rated."""

    item_index: int
    is_skip: bool


class RatingWidget:
    """A form for JupyterLab that shows planned items and saves one rater's answers.

    Each answer is appended to ``output_path`` at once. When a batch is finished, ``plan`` selects
    the next one, counting the answers in that file. The form shows no other rating, no prediction
    and no reason for an item's selection.

    Parameters
    ----------
    panel : Panel
        The questions, items and ratings so far. It may have been read with ``output_path``.
    rater : hashable
        The rater's id, which can be new. For an anonymous panel, None uses the file's name.
    output_path : path
        A CSV file to pass to ``read_panel`` with the other ratings. If it exists, rating resumes.
    batch_size : int, default=10
        The number of items between two calls of ``plan``.
    random_state : int, default=0
        Seeds ``plan`` and the order within a batch.

    Attributes
    ----------
    view : ipywidgets.VBox
        The form, to embed in a larger layout.

    Raises
    ------
    InputError
        If a parameter is invalid, or ``output_path`` holds anything but this panel's ratings from
        a ``RatingWidget``. An existing file is left unchanged.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import TemporaryDirectory
    >>> from subjlab import read_panel
    >>> ratings = pd.DataFrame({"item": ["a", "b"], "rater": "ann", "sweet": [0, 1]})
    >>> with TemporaryDirectory() as directory:
    ...     path = Path(directory) / "bo.csv"
    ...     widget = RatingWidget(read_panel(ratings), "bo", path)
    ...     widget.save_answers({"sweet": 1})
    ...     read_panel([ratings, path]).rating_count
    3
    """

    def __init__(
        self,
        panel: Panel,
        rater: Hashable,
        output_path: str | os.PathLike[str],
        *,
        batch_size: int = 10,
        random_state: int = 0,
    ) -> None:
        if not isinstance(panel, Panel):
            raise InputError(
                f"panel must be a Panel, as read_panel returns; got {type(panel).__name__}."
            )
        validate_number(batch_size, "batch_size", minimum=1, integer=True)
        validate_random_state(random_state)
        is_unnamed = rater is None and panel.anonymous
        self._rater = "" if is_unnamed else resolve_rater(panel, rater)
        self._file = RatingFile(output_path, panel)
        self._rater = self._rater or resolve_rater(panel, self._file.path.stem)
        self._panel = panel
        self._batch_size = batch_size
        self._random_state = random_state
        self._rng = np.random.default_rng(random_state)
        self._queue: list[int] = []
        rated_indices = self._find_rated_indices(self._file.read_rows())
        self._history = [Action(index, is_skip=False) for index in rated_indices]
        self._build_view()
        self._show_next_item()

    @property
    def current_item(self) -> Hashable:
        """The id of the displayed item, or None if no item is left."""
        return self._panel.items[self._queue[0]] if self._queue else None

    def save_answers(self, answers: Mapping[Hashable, object]) -> None:
        """Append the current item's answers to the file, and show the next item.

        Parameters
        ----------
        answers : dict
            At least one answer, keyed by question. A multilabel answer is a list of labels.

        Raises
        ------
        InputError
            If an answer is not allowed or the file cannot be written. The item stays current.
        """
        item_index = self._get_current_index()
        cells = format_answers(self._panel.questions, answers)
        self._file.append_row(RatingRow(self._file.item_ids[item_index], self._rater, cells))
        self._history.append(Action(self._queue.pop(0), is_skip=False))
        self._show_next_item()

    def skip_item(self) -> None:
        """Show the next item without saving. This widget does not offer the skipped item again."""
        self._history.append(Action(self._get_current_index(), is_skip=True))
        self._queue.pop(0)
        self._show_next_item()

    def undo_action(self) -> None:
        """Revert the last save or skip, and show that item again with any answers that it had."""
        if not self._history:
            raise InputError("There is no answer or skip to undo.")
        item_index, is_skip = self._history[-1]
        item_id = self._file.item_ids[item_index]
        row = None if is_skip else self._file.remove_row(item_id, self._rater)
        self._history.pop()
        self._queue = [item_index, *(index for index in self._queue if index != item_index)]
        self._refresh_view(row)

    def __repr__(self) -> str:
        return f"RatingWidget for {self._rater!r}. Run this cell in JupyterLab to rate items."

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        # The view's own text includes the current item, so it would differ between runs.
        return {**self.view._repr_mimebundle_(**options), "text/plain": repr(self)}

    def _get_current_index(self) -> int:
        if not self._queue:
            raise InputError(f"No item is left for the rater {self._rater!r}.")
        return self._queue[0]

    def _find_rated_indices(self, rows: list[RatingRow]) -> list[int]:
        """Return the index of each item that this rater has in ``rows``, in their order."""
        item_ids = [row.item for row in rows if row.rater == self._rater]
        return [index for index in self._file.item_ids.get_indexer(item_ids).tolist() if index >= 0]

    def _show_next_item(self) -> None:
        """Display the next item, after planning a batch if the current one is finished."""
        # A click while plan is running would otherwise apply to an item that is not yet visible.
        self._form.layout.display = "none"
        try:
            rows = self._file.read_rows()
            # Another widget may have saved this rater's answers to queued items.
            rated_indices = set(self._find_rated_indices(rows))
            self._queue = [index for index in self._queue if index not in rated_indices]
            if not self._queue:
                self._status.value = format_html("Selecting the next batch…")
                for button in self._buttons:
                    button.disabled = True
                self._queue = self._plan_batch(self._file.build_panel(rows))
        finally:
            self._refresh_view()

    def _plan_batch(self, panel: Panel) -> list[int]:
        """Return the shuffled indices of the next items that were neither skipped nor rated."""
        excluded = {action.item_index for action in self._history if action.is_skip}
        if panel.anonymous:  # plan excludes a rater's own items only if raters are people.
            is_own = panel.raters.astype("str")[panel.rater_indices] == self._rater
            excluded.update(panel.item_indices[is_own].tolist())
        batch = plan(
            panel,
            self._batch_size + len(excluded),
            raters=None if panel.anonymous else [self._rater],
            random_state=self._random_state,
        )
        planned = panel.items.get_indexer(batch["item"]).tolist()
        selected = [index for index in planned if index not in excluded][: self._batch_size]
        return self._rng.permutation(sorted(selected)).tolist()

    def _build_view(self) -> None:
        self._status, self._message = widgets.HTML(), widgets.HTML()
        self._display = ItemDisplay(self._panel)
        self._controls = {
            question.name: AnswerControl(question) for question in self._panel.questions
        }
        self._buttons = [
            self._build_button("Save", self._save_form, "primary"),
            self._build_button("Skip", self.skip_item),
            self._build_button("Undo", self.undo_action),
        ]
        control_views = [control.view for control in self._controls.values()]
        self._form = widgets.VBox([self._display.view, *control_views])
        button_row = widgets.HBox(self._buttons, layout={"margin": "1em 0 0 0"})
        self.view = widgets.VBox([self._status, self._form, button_row, self._message])

    def _build_button(
        self, label: str, callback: Callable[[], None], style: str = ""
    ) -> widgets.Button:
        """Return a button that displays errors, which JupyterLab would send only to its log."""

        def handle_click(_: widgets.Button) -> None:
            try:
                callback()
            except Exception as error:
                self._message.value = format_html(error, ERROR_STYLE)
                if not isinstance(error, InputError):
                    raise

        button = widgets.Button(description=label, button_style=style)
        button.on_click(handle_click)
        return button

    def _save_form(self) -> None:
        self.save_answers({name: control.get_answer() for name, control in self._controls.items()})

    def _refresh_view(self, row: RatingRow | None = None) -> None:
        """Display the current item, with the answers of ``row`` or with none."""
        answers = row.answers if row else [""] * len(self._controls)
        for control, answer in zip(self._controls.values(), answers, strict=True):
            control.set_answer(answer)
        skipped_count = sum(action.is_skip for action in self._history)
        rated = format_count(len(self._history) - skipped_count, "item")
        remaining = f"{len(self._queue)} left in this batch" if self._queue else "no item left"
        self._status.value = format_html(
            f"{self._rater}: {rated} saved, {skipped_count} skipped, {remaining}.", "opacity: 0.7;"
        )
        self._message.value = ""
        if self._queue:
            self._display.show_item(self._queue[0])
        self._form.layout.display = None if self._queue else "none"
        save_button, skip_button, undo_button = self._buttons
        save_button.disabled = skip_button.disabled = not self._queue
        undo_button.disabled = not self._history


def resolve_rater(panel: Panel, rater: Hashable) -> str:
    """Return ``rater`` as text, in the panel's spelling if it differs only in case or spacing."""
    if not pd.api.types.is_scalar(rater) or pd.isna(rater) or not str(rater).strip():
        raise InputError(f"rater must be a name or a number; got {rater=}.")
    name = convert_to_text(pd.Series([rater]))[0].strip()
    known_names = convert_to_text(pd.Series(panel.raters)).tolist()
    if name in known_names:
        return name
    return next((known for known in known_names if fold_text(known) == fold_text(name)), name)
