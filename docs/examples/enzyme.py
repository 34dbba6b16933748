"""The model of coverage.toml."""


def michaelis_menten(conc, Vm, K):
    return Vm * conc / (K + conc)
