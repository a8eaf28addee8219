from . import datasets as datasets
from . import plot as plot
from .data.bands import stack_bands as stack_bands
from .data.cube import open_cube as open_cube
from .data.extraction import extract as extract
from .data.label_raster import reference_from_raster as reference_from_raster
from .data.pixel_table import stack_from_table as stack_from_table
from .data.reference import read_reference as read_reference
from .data.stack import concat as concat
from .data.stack import select as select
from .errors import RefcleanError as RefcleanError
from .evaluation.comparison import Comparison as Comparison
from .evaluation.separability import separability as separability
from .features.mnf import MNF as MNF
from .mapping.geotiff import write_map as write_map
from .mapping.model import Model as Model
from .mapping.model import train as train
from .models.adaboost import AdaBoostClassifier as AdaBoostClassifier
from .models.forest import ForestClassifier as ForestClassifier
from .review.review import Review as Review
from .suspects.embedding import embed as embed
from .suspects.embedding import embed_pixels as embed_pixels
from .suspects.embedding import perplexity_sweep as perplexity_sweep
from .suspects.ranking import rank_suspects as rank_suspects
from .widgets.workbench import workbench as workbench

__version__: str
