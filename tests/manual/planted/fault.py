"""A mutation of the package's source that the tests must detect."""

from typing import NamedTuple

PACKAGE = "src/shiftproof"


class Fault(NamedTuple):
    """`original` becomes `replacement` in a file of the package, and `test_file` should fail."""

    name: str
    file: str
    original: str
    replacement: str
    test_file: str

    def apply_to(self, root):
        """Return the file's text with the fault in it."""
        text = (root / PACKAGE / self.file).read_text()
        if (count := text.count(self.original)) != 1:
            raise ValueError(f"{self.name}: {self.original!r} occurs {count} times in {self.file}.")
        return text.replace(self.original, self.replacement)
