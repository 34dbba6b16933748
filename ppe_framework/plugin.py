"""All that a plugin needs from the core. The bundled plugins use nothing else."""

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Exhausted
from ppe_framework.base.checks import Check
from ppe_framework.base.descriptors import Descriptor, hookimpl
from ppe_framework.base.options import require_count
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.estimation.findings import SolverChoice
from ppe_framework.estimation.job import Job
from ppe_framework.estimation.many.answers import Answer
from ppe_framework.estimation.many.batch import Batch
from ppe_framework.estimation.nuts import Kernel, Nuts
from ppe_framework.graph.faddeeva import wofz
from ppe_framework.graph.jax_twins import jax_twin
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.models.odes.integrators import Stretch
from ppe_framework.models.protocol import Clues, Evaluator, Integrator
from ppe_framework.numerics.impression import Residue
from ppe_framework.numerics.rough_fits import rough_fits
from ppe_framework.numerics.surrogate import Monomials
from ppe_framework.optimise.fit import Fit
from ppe_framework.optimise.least_squares import LeastSquares, Solutions
from ppe_framework.optimise.search import SearchTask
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.priors.terms import Prior
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import Draws
from ppe_framework.sampling.diagnostics import diagnose
from ppe_framework.sampling.mixture import Mixture, Proposal
from ppe_framework.sampling.moves import Move, slide
from ppe_framework.sampling.student import Student
from ppe_framework.sampling.tangent import TangentPlane
from ppe_framework.sampling.weights import Weights

__all__ = [
    "Answer",
    "Array",
    "Batch",
    "Check",
    "Clues",
    "Descriptor",
    "Draws",
    "Evaluator",
    "Exhausted",
    "Fit",
    "Integrator",
    "Job",
    "Kernel",
    "LeastSquares",
    "Likelihood",
    "Mixture",
    "Monomials",
    "Move",
    "Nuts",
    "Posterior",
    "Prior",
    "Proposal",
    "Residue",
    "Result",
    "SearchTask",
    "Solutions",
    "SolverChoice",
    "Stretch",
    "Student",
    "TangentPlane",
    "Weights",
    "chunks",
    "diagnose",
    "hookimpl",
    "jax_twin",
    "require_count",
    "rough_fits",
    "silenced",
    "slide",
    "wofz",
]
