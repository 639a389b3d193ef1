from ledgerbook.evaluation.bootstrapping import bootstrap_interval as bootstrap_interval
from ledgerbook.evaluation.estimates import Estimates as Estimates
from ledgerbook.evaluation.figures import canvas as canvas
from ledgerbook.evaluation.figures import plot_comparison as plot_comparison
from ledgerbook.evaluation.predictions import Predictions as Predictions
from ledgerbook.parameters import Budget as Budget
from ledgerbook.parameters import Count as Count
from ledgerbook.parameters import Layout as Layout
from ledgerbook.parameters import Local as Local
from ledgerbook.parameters import Margin as Margin
from ledgerbook.parameters import Part as Part
from ledgerbook.parameters import Positive as Positive
from ledgerbook.parameters import Probability as Probability
from ledgerbook.parameters import Rate as Rate
from ledgerbook.parameters import Seed as Seed
from ledgerbook.parameters import Several as Several
from ledgerbook.parameters import Share as Share
from ledgerbook.parameters import Some as Some
from ledgerbook.parameters import Whole as Whole
from ledgerbook.step import start as start
from ledgerbook.tables import table as table

_MODULES: dict[str, str]
