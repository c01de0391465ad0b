"""The tokens that a command may spend at endpoints, over all its models."""

import threading


class TokenCap:
    def __init__(self, most: int) -> None:
        self.most, self.spent = most, 0  # with what is set aside for open calls
        self._lock = threading.Lock()

    def set_aside(self, tokens: int) -> bool:
        """Whether there was room for them."""
        with self._lock:
            has_room = self.spent + tokens <= self.most
            self.spent += tokens * has_room
            return has_room

    def settle(self, set_aside: int, used: int) -> None:
        with self._lock:
            self.spent += used - set_aside
