"""Files put straight into a directory, past any mount."""

from harness import oracle


def plant(root, files):
    """Each value is a content or a size. Returns the contents."""
    files = {name: oracle.noise(data, seed=ascii(name)) if isinstance(data, int) else data
             for name, data in files.items()}
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return files
