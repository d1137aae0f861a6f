"""As in the real package, the first session imports this module, which loads and starts the on-chip driver."""

from axengine import _Model, _setting

if _setting("fault") == "library":
    raise AssertionError(
        "Failed to find library ax_sys. Please ensure it is installed and in the library path."
    )
if _setting("fault") == "init":
    raise RuntimeError("Failed to initialize ax sys.")

Session = _Model
