"""Transitional: what dataset/bridge.py builds until the front doors use `estimate`."""


class Facts:
    def __init__(self, *unused: object) -> None:
        pass
