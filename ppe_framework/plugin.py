"""All that a plugin needs from the core. The bundled plugins use nothing else."""

from ppe_framework.base.batches import chunks
from ppe_framework.base.budget import Exhausted
from ppe_framework.base.checks import Check
from ppe_framework.base.descriptors import API_VERSION, Descriptor, hookimpl
from ppe_framework.base.evidence import Evidence
from ppe_framework.base.linear_algebra import triangle
from ppe_framework.base.options import require_count
from ppe_framework.base.progress import progress
from ppe_framework.base.quadratics import solve_free
from ppe_framework.base.silence import silenced
from ppe_framework.base.types import Array
from ppe_framework.data.observations import Observations
from ppe_framework.estimation.findings import SolverChoice
from ppe_framework.estimation.job import Estimator, Job
from ppe_framework.estimation.many.answers import Answer
from ppe_framework.estimation.many.batch import Batch
from ppe_framework.estimation.nuts import Kernel, Nuts
from ppe_framework.graph.faddeeva import wofz
from ppe_framework.graph.jax_twins import jax_twin
from ppe_framework.graph.nodes import make_inputs
from ppe_framework.graph.program import Program
from ppe_framework.graph.tracing import trace
from ppe_framework.likelihood.likelihood import Likelihood
from ppe_framework.models.protocol import Clues, Evaluator, Integrator, Model
from ppe_framework.models.response import Response, double_precision
from ppe_framework.noise.base import NoiseModel
from ppe_framework.numerics.impression import Residue
from ppe_framework.numerics.rough_fits import rough_fits
from ppe_framework.numerics.surrogate import Monomials
from ppe_framework.optimise.approximation import Approximation
from ppe_framework.optimise.fit import Fit
from ppe_framework.optimise.least_squares import LeastSquares, Solutions, Solver
from ppe_framework.optimise.reweighting import settle
from ppe_framework.optimise.search import SearchTask
from ppe_framework.optimise.standard import StandardForm
from ppe_framework.posterior.posterior import Posterior
from ppe_framework.posterior.ridges import Ridge
from ppe_framework.posterior.whitening import Peak
from ppe_framework.priors.density import PriorDensity
from ppe_framework.priors.terms import Prior
from ppe_framework.problem.dataset import Dataset
from ppe_framework.results.result import Result
from ppe_framework.sampling.chains import Draws
from ppe_framework.sampling.diagnostics import diagnose
from ppe_framework.sampling.mixture import Mixture, Proposal
from ppe_framework.sampling.moves import Move, slide
from ppe_framework.sampling.student import Student
from ppe_framework.sampling.tangent import TangentPlane
from ppe_framework.sampling.weights import effective_size, flattened, normalised

__all__ = [
    "API_VERSION",
    "Answer",
    "Approximation",
    "Array",
    "Batch",
    "Check",
    "Clues",
    "Dataset",
    "Descriptor",
    "Draws",
    "Estimator",
    "Evaluator",
    "Evidence",
    "Exhausted",
    "Fit",
    "Integrator",
    "Job",
    "Kernel",
    "LeastSquares",
    "Likelihood",
    "Mixture",
    "Model",
    "Monomials",
    "Move",
    "NoiseModel",
    "Nuts",
    "Observations",
    "Peak",
    "Posterior",
    "Prior",
    "PriorDensity",
    "Program",
    "Proposal",
    "Residue",
    "Response",
    "Result",
    "Ridge",
    "SearchTask",
    "Solutions",
    "Solver",
    "SolverChoice",
    "StandardForm",
    "Student",
    "TangentPlane",
    "chunks",
    "diagnose",
    "double_precision",
    "effective_size",
    "flattened",
    "hookimpl",
    "jax_twin",
    "make_inputs",
    "normalised",
    "progress",
    "require_count",
    "rough_fits",
    "settle",
    "silenced",
    "slide",
    "solve_free",
    "trace",
    "triangle",
    "wofz",
]
