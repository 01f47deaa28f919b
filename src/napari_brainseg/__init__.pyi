from . import regions as regions
from .api.comparing import compare as compare
from .api.comparing import sweep as sweep
from .api.preprocessing import preprocess as preprocess
from .api.reading import align as align
from .api.reading import read as read
from .api.recipes import Recipe as Recipe
from .api.running import brain_mask as brain_mask
from .api.running import cluster as cluster
from .api.running import segment as segment
from .api.samples import sample as sample
from .api.scoring import evaluate as evaluate
from .api.scoring import measure as measure
from .cohort.run import batch as batch
from .core.errors import InputError as InputError
from .result import Result as Result
from .scan import Scan as Scan

__version__: str
