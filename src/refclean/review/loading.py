"""The lock under which a review loads its learners.

Numba and scikit-learn are slow to import, so a review loads them on first use. Their circular
imports fail if several threads start on them at once.
"""

from threading import Lock

IMPORT_LOCK = Lock()
