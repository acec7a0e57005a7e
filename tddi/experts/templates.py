"""Find the user's turns in prompts that went through a chat template."""

import re
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from tddi.data.chat import chats_as_text, is_chat
from tddi.data.inputs import Inputs, rows_of

_SYSTEM, _FIRST, _ANSWER, _SECOND = (f"Probe{number}text" for number in range(4))
_ROLES = {_SYSTEM: "system", _FIRST: "user", _ANSWER: "assistant", _SECOND: "user"}
_MARK = r"<[^<>\s]+>|\w+|\S"


class Template:
    """The marks around a user's turn, read off the chats that a tokenizer renders."""

    def __init__(self, tokenizer: Any) -> None:
        from jinja2 import TemplateError

        self.tokenizer = tokenizer
        # The template of a model that also reads images may take a message only as a list of parts.
        self.in_parts = False
        try:
            self.in_parts = _FIRST not in self._render(_FIRST)
        except TemplateError:
            self.in_parts = True
        chat = self._render(_FIRST, _ANSWER, _SECOND)
        asked = self._render(_FIRST, add_generation_prompt=True).partition(_FIRST)[2]
        between = self._marks(_between(chat, _FIRST, _ANSWER))
        before_answer = _shared(between, self._marks(asked)) or between
        after_answer = self._marks(_between(chat, _ANSWER, _SECOND))
        closing = _shared(before_answer, self._marks(self._render(_FIRST).partition(_FIRST)[2])) or before_answer
        opening = _shared(self._marks(chat.partition(_FIRST)[0])[::-1], after_answer[::-1])[::-1]
        if opening[: len(closing)] == closing:  # the end of a default system prompt
            opening = opening[len(closing) :]
        self.opening, self.closing = _pattern(opening), _pattern(closing)

        # Some templates put the system prompt inside the first or the last of the user's turns.
        self.system_turn, self.system_end = 0, _pattern([])
        try:
            chat = self._render(_SYSTEM, _FIRST, _ANSWER, _SECOND)
        except TemplateError:  # it takes no system prompt
            return
        for place, turn in zip((0, -1), self._turns(chat), strict=False):
            if gap := _between(turn, _SYSTEM, _SECOND if place else _FIRST):
                marks = self._marks(gap)
                self.system_turn, self.system_end = place, _pattern(marks) if marks else re.compile(re.escape(gap))

    def user_text(self, prompt: str) -> str | None:
        """The user's turns, joined as those of a chat are. None if the prompt did not go through the template."""
        turns = [turn.strip() for turn in self._turns(prompt)]
        if not turns:
            return None
        turns[self.system_turn] = self.system_end.split(turns[self.system_turn])[-1].strip()
        return "\n".join(filter(None, turns))

    def _turns(self, prompt: str) -> list[str]:
        return [self.closing.split(rest, maxsplit=1)[0] for rest in self.opening.split(prompt)[1:]]

    def _render(self, *texts: str, **options: Any) -> str:
        messages = [
            {"role": _ROLES[text], "content": [{"type": "text", "text": text}] if self.in_parts else text}
            for text in texts
        ]
        return self.tokenizer.apply_chat_template(messages, tokenize=False, **options)

    def _marks(self, text: str) -> list[str]:
        """Added tokens, tags, words and signs. Decoding does not keep the spaces between them."""
        added = sorted((token for token in self.tokenizer.get_added_vocab() if token.strip() in text), key=len)
        marks = re.findall("|".join([*map(re.escape, filter(str.strip, reversed(added))), _MARK]), text)
        # Callers often leave the first token to the tokenizer.
        return [mark for mark in marks if mark != self.tokenizer.bos_token or mark == self.tokenizer.eos_token]


class Prompts:
    """Turns prompts, as text, ids or messages, into what a router learned from: requests, as text or as ids."""

    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "apply_chat_template") or not hasattr(tokenizer, "get_added_vocab"):
            raise TypeError(f"tokenizer must be the model's Hugging Face tokenizer, but got {type(tokenizer).__name__}")
        self.tokenizer = tokenizer
        self._template: tuple[str, Template] | None = None
        self._form: tuple[Any, str | None] = (None, None)

    def requests(self, router: Any, prompts: Inputs) -> Inputs:
        if self._form[0] is not router or self._form[1] is None:
            self._form = router, router.describe()["inputs"]
        rows = rows_of("route_on", prompts)
        if rows and not all(isinstance(row, str) or is_chat(row) or _is_ids(row) for row in rows):
            return prompts
        return [self._request(row, as_ids=self._form[1] == "ids") for row in chats_as_text(rows)]

    def _request(self, prompt: Any, as_ids: bool) -> Any:
        if isinstance(prompt, str):
            text = self._user_text(prompt)
            text = prompt if text is None else text
        else:
            ids = torch.as_tensor(prompt).tolist()
            while ids and ids[-1] == self.tokenizer.pad_token_id:  # without a mask, it would join an open turn
                ids.pop()
            decode = {"token_ids": ids, "clean_up_tokenization_spaces": False}
            text = self._user_text(self.tokenizer.decode(**decode))
            if text is None:
                return prompt if as_ids else self.tokenizer.decode(**decode, skip_special_tokens=True)
        return np.array(self.tokenizer.encode(text, add_special_tokens=False), int) if as_ids else text

    def _user_text(self, prompt: str) -> str | None:
        if not self.tokenizer.chat_template:
            return None
        source = self.tokenizer.get_chat_template()
        if self._template is None or self._template[0] != source:
            self._template = source, Template(self.tokenizer)
        return self._template[1].user_text(prompt)


def _is_ids(row: Any) -> bool:
    if isinstance(row, torch.Tensor):
        return row.ndim == 1 and not row.is_floating_point()
    return isinstance(row, list | tuple | np.ndarray) and all(isinstance(step, int | np.integer) for step in row)


def _between(text: str, start: str, end: str) -> str:
    return text.partition(start)[2].partition(end)[0]


def _shared(first: list[str], second: list[str]) -> list[str]:
    """The start that both have."""
    return [mark for mark, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))]


def _pattern(marks: list[str]) -> re.Pattern[str]:
    """Matches the marks with any spaces between them, or nothing if there are none."""
    return re.compile(r"\s*".join(map(re.escape, marks)) or "(?!)")
