from pathlib import Path

import six


def count(path: Path) -> int:
    return len(six.ensure_text(path.read_bytes()).split())
