class BrowserTab:
    def __init__(self, home: str) -> None:
        self._pages = [home]
        self._at = 0
        self._ahead = 0

    def visit(self, url: str) -> None:
        del self._pages[self._at + 1 :]
        self._pages.append(url)
        self._at += 1

    def back(self) -> str:
        if self._at > 0:
            self._at -= 1
            self._ahead += 1
        return self._pages[self._at]

    def forward(self) -> str:
        """Go one page forward, if there is one, and return the page now shown."""
        if self._ahead > 0:
            self._ahead -= 1
            self._at += 1
        return self._pages[self._at]
