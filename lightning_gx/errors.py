"""The package's error and warning types."""

import importlib
from types import ModuleType


class GXError(ValueError):
    """A mistake that the user can mend. The message names the cause and the remedy."""


class GXWarning(UserWarning):
    """Something was left out, and the run goes on."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GXError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In the lightning_gx checkout, run: pip install ".[{extra}]"'
        ) from error


def at_least(lowest: float, **settings: float | None) -> None:
    """Refuse settings under `lowest`. None passes."""
    for name, value in settings.items():
        if value is not None and not value >= lowest:
            raise GXError(f"{name} must be at least {lowest}, not {value}.")
