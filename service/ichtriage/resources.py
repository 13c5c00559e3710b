from pathlib import Path


def shipped(name: str) -> Path:
    """`models` or `migrations`: inside the package in a wheel, at the root in a checkout."""
    package = Path(__file__).resolve().parent
    return package / name if (package / name).is_dir() else package.parents[1] / name
