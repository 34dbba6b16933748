site_name: ppe_framework
theme:
  name: material
  font: false
strict: true
validation:
  anchors: warn
  omitted_files: warn
exclude_docs: |
  examples/*/
  examples/README.md
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - index.md
  - How to:
      - how-to/spectrum.md
      - how-to/doublet.md
      - how-to/plate.md
      - how-to/image.md
      - how-to/calibration.md
      - how-to/lifetimes.md
      - how-to/light-curve.md
      - how-to/censored.md
      - how-to/limit.md
      - how-to/population.md
      - how-to/kinetics.md
      - how-to/dosing.md
      - how-to/petab.md
      - how-to/simulator.md
      - how-to/backends.md
      - how-to/suite.md
  - State a problem:
      - problems.md
      - noise.md
      - formulas.md
      - ready-made-models.md
      - odes.md
      - likelihoods.md
      - groups.md
      - units.md
      - data-files.md
  - Fit it:
      - methods.md
      - refits.md
      - backends.md
      - many.md
      - slow-models.md
      - choosing.md
      - studies.md
      - command-line.md
  - Use the result:
      - results.md
      - checks.md
      - predictions.md
      - budgets.md
      - plots.md
      - reports.md
      - saving.md
  - Algorithms:
      - algorithms/numerics.md
      - algorithms/search.md
      - algorithms/posterior.md
      - algorithms/noise.md
      - algorithms/residuals.md
      - algorithms/refits.md
      - algorithms/many.md
      - algorithms/groups.md
      - algorithms/odes.md
      - algorithms/slow-models.md
      - algorithms/guesses.md
      - algorithms/evidence.md
      - algorithms/propagation.md
      - forbes.md
  - Extend it:
      - plugins.md
      - plugin-interface.md
      - integrators.md
      - architecture.md
      - api.md
  - About:
      - migrating.md
      - performance.md
      - limits.md
      - changelog.md
