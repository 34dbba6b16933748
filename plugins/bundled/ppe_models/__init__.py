"""Ready-made models, which guess their own starts."""

from ppe_framework.plugin import Descriptor, hookimpl

OFFERS = (
    ("gaussian", "peaks:GaussianPeaks", "Gaussian peaks or dips: area, center, sigma"),
    ("lorentzian", "peaks:LorentzianPeaks", "Lorentzian peaks or dips: area, center, gamma"),
    ("voigt", "peaks:VoigtPeaks", "Voigt peaks or dips: area, center, sigma, gamma"),
    ("exponential", "decays:Exponential", "Decays, through a response if given: amplitude, tau"),
    ("sine", "waves:Sine", "An oscillation: amplitude, frequency, phase"),
    ("damped_sine", "waves:DampedSine", "A ring-down: amplitude, frequency, phase, tau"),
    ("dose_response", "sigmoids:DoseResponse", "The Hill equation: bottom, top, ec50, hill"),
    ("logistic", "sigmoids:Logistic", "Logistic growth: capacity, midpoint, rate"),
    ("step", "sigmoids:Step", "An edge with Gaussian blur: amplitude, center, sigma"),
    ("polynomial", "laws:PolynomialCurve", "A constant, a line or a curve: c0, c1, ..."),
    ("power_law", "laws:PowerCurve", "A power of x: amplitude, exponent"),
    ("michaelis_menten", "laws:MichaelisMenten", "Saturation kinetics: vmax, km"),
    ("arrhenius", "laws:Arrhenius", "A rate against temperature: prefactor, activation_energy"),
)


@hookimpl
def ppe_plugins() -> list[Descriptor]:
    return [
        Descriptor(
            name=name,
            kind="model",
            summary=summary,
            api=1,
            target=f"ppe_models.{target}",
            gives_way=True,  # such common names may be someone's already
        )
        for name, target, summary in OFFERS
    ]
