"""As in the real package, the first session imports this module, which loads and starts the card's driver."""

from axengine import _Model, _setting

if _setting("fault") == "library":
    raise OSError("cannot load library 'libaxcl_rt.so': libaxcl_pkg.so: cannot open shared object file")
if _setting("fault") == "symbol":
    raise AttributeError("function/symbol 'axclInit' not found in library 'libaxcl_rt.so'")
if _setting("fault") == "cffi":
    raise ModuleNotFoundError("No module named 'cffi'", name="cffi")
if _setting("fault") == "init":
    raise RuntimeError("Failed to initialize axcl runtime. -2144337535.")

Session = _Model
