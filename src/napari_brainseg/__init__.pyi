from . import regions as regions
from .api.align import align as align
from .api.batch import batch as batch
from .api.brain_mask import brain_mask as brain_mask
from .api.change import Change as Change
from .api.cluster import cluster as cluster
from .api.compare import compare as compare
from .api.describe import describe as describe
from .api.evaluate import evaluate as evaluate
from .api.export import export as export
from .api.follow import follow as follow
from .api.measure import measure as measure
from .api.model import Model as Model
from .api.preprocess import preprocess as preprocess
from .api.radiomics import radiomics as radiomics
from .api.read import read as read
from .api.recipe import Recipe as Recipe
from .api.refine import refine as refine
from .api.result import Result as Result
from .api.sample import sample as sample
from .api.scan import Scan as Scan
from .api.segment import segment as segment
from .api.sweep import sweep as sweep
from .api.teach import teach as teach
from .api.write_report import write_report as write_report
from .core.errors import InputError as InputError

__version__: str
