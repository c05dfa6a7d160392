"""What all pictures can do: show themselves in a notebook, and save themselves."""

import base64
import html
from abc import ABC, abstractmethod
from pathlib import Path


class Image(ABC):
    """Its `repr` carries its content, without the digits that differ between machines."""

    forms: tuple[str, ...] = (".svg", ".png", ".dot")

    @abstractmethod
    def _render(self, form: str) -> bytes: ...

    def html(self) -> str:
        """A self-contained <img>: untrusted notebooks strip inline SVG, but show this."""
        data = base64.b64encode(self._render("svg")).decode()
        alt = html.escape(repr(self)).replace("\n", "&#10;")
        return f'<img src="data:image/svg+xml;base64,{data}" alt="{alt}" style="max-width:100%">'

    def save(self, path: str | Path) -> None:
        """Write the picture in the format that `path`'s suffix names."""
        if (suffix := Path(path).suffix.lower()) not in self.forms:
            raise ValueError(f"cannot save {str(path)!r}: end it in {' or '.join(self.forms)}")
        Path(path).write_bytes(self._render(suffix[1:]))

    def _repr_html_(self) -> str:
        try:
            return self.html()
        except ImportError as error:
            return f"<pre>{html.escape(str(self))}\n{html.escape(str(error))}</pre>"
