"""HoloViews figures, as functions of a result. They show in a notebook with no set-up."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
