"""Pictures of the results. Drawing needs matplotlib, which the ``plot`` extra brings.

Each display has class methods that compute and draw, and a ``plot`` that draws the same results
again. The artists are kept as attributes, so that they can be restyled.
"""

from ._class_pairs import ClassPairDisplay
from ._collapse import CollapseDisplay
from ._decomposition import VarianceDecompositionDisplay
from ._evaluation import EvaluationDisplay
from ._few_shot import FewShotErrorDisplay
from ._interference import TaskInterferenceDisplay
from ._labeling import LabelingCurveDisplay
from ._leads import LeadDisplay
from ._projection import ProjectionDisplay
from ._reliability import ReliabilityDisplay
from ._spectrum import SpectrumDisplay

__all__ = [
    "ClassPairDisplay",
    "CollapseDisplay",
    "EvaluationDisplay",
    "FewShotErrorDisplay",
    "LabelingCurveDisplay",
    "LeadDisplay",
    "ProjectionDisplay",
    "ReliabilityDisplay",
    "SpectrumDisplay",
    "TaskInterferenceDisplay",
    "VarianceDecompositionDisplay",
]
