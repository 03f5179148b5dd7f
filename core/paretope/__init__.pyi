# The public names. Each is imported on first use, which keeps `import paretope` instant.
import typing

from . import defaults as defaults
from . import errors as errors
from . import plugins as plugins
from . import simulate as simulate
from . import testing as testing
from ._data.images import Image as Image
from ._data.images import Outlines as Outlines
from ._fitting.estimator import Archetypes as Archetypes
from ._store.drafts import Draft as Draft
from ._store.files import locked as locked
from ._store.files import replacing as replacing
from ._store.fits import Fit as Fit
from ._store.fits import get_fit as get_fit
from ._store.fits import get_placement as get_placement
from ._store.foreign import as_anndata as as_anndata
from ._store.lineage import outdated as outdated
from ._store.naming import require_column_name as require_column_name
from ._store.placements import Placement as Placement
from ._store.placements import get_columns as get_columns
from ._store.placements import get_keys as get_keys
from ._store.preprocessing import Preprocessing as Preprocessing
from ._store.preprocessing import get_preprocessing as get_preprocessing
from ._store.readers import find_reader as find_reader
from ._store.references import is_reference as is_reference
from ._store.saving import can_save as can_save
from ._store.saving import save as save
from ._store.tables import Selection as Selection
from ._store.tables import get_ellipsoids as get_ellipsoids
from ._store.tables import get_findings as get_findings
from ._store.tables import get_selection as get_selection
from ._store.tissue import Section as Section
from ._store.tissue import get_sections as get_sections
from ._store.tissue import has_tissue as has_tissue
from ._store.writing import require_writable as require_writable
from ._store.writing import write as write
from ._verbs.benchmark import Benchmark as Benchmark
from ._verbs.benchmark import benchmark as benchmark
from ._verbs.characterize import characterize as characterize
from ._verbs.fit import fit as fit
from ._verbs.groups import Groups as Groups
from ._verbs.groups import get_groups as get_groups
from ._verbs.match import match as match
from ._verbs.niches import niches as niches
from ._verbs.preprocess import preprocess as preprocess
from ._verbs.project import project as project
from ._verbs.read import read as read
from ._verbs.read import read_image as read_image
from ._verbs.reconstruct import reconstruct as reconstruct
from ._verbs.references import read_reference as read_reference
from ._verbs.references import save_reference as save_reference
from ._verbs.rename import rename as rename
from ._verbs.select import select as select
from ._verbs.values import get_values as get_values
from .plugins import Findings as Findings
from .plugins import Reference as Reference

__version__: str
pl: typing.Any
widgets: typing.Any
