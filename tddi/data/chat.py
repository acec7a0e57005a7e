"""Chats: lists of messages, each with a `role` and a `content`."""

from collections.abc import Mapping
from typing import Any

_USER_ROLES = ("user", "human")


def chats_as_text(rows: list[Any]) -> list[Any]:
    """Each chat becomes the text of its user's turns. A system prompt and the answers say nothing of the request."""
    if rows and isinstance(rows[0], Mapping) and "role" in rows[0]:
        raise TypeError("inputs is one chat, not a collection of them; put it in a list: [messages]")
    return [_user_turns(number, row) if is_chat(row) else row for number, row in enumerate(rows)]


def is_chat(row: Any) -> bool:
    return isinstance(row, list | tuple) and bool(row) and isinstance(row[0], Mapping)


def _user_turns(number: int, messages: Any) -> str:
    if not all(isinstance(message, Mapping) and "role" in message for message in messages):
        raise TypeError(f'inputs[{number}] holds a message with no "role"; each needs a "role" and a "content"')
    turns = [message.get("content") for message in messages if str(message["role"]).lower() in _USER_ROLES]
    if not turns:
        raise ValueError(f'inputs[{number}] is a chat with no message whose role is "user"')
    return "\n".join(text for content in turns for text in _texts(number, content))


def _texts(number: int, content: Any) -> list[str]:
    """A content is a string, or a list of parts of which some are text."""
    parts = content if isinstance(content, list | tuple) else [content]
    texts = [part.get("text") or "" if isinstance(part, Mapping) else part for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f'inputs[{number}] has a message of the user whose "content" is not text')
    return [text for text in texts if text]
