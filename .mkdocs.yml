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
      - how-to/plate.md
      - how-to/calibration.md
      - how-to/lifetimes.md
      - how-to/image.md
      - how-to/population.md
      - how-to/kinetics.md
      - how-to/backends.md
  - State a problem:
      - problems.md
      - formulas.md
      - ready-made-models.md
      - odes.md
      - groups.md
      - data-files.md
  - Fit it:
      - methods.md
      - refits.md
      - backends.md
      - many.md
      - choosing.md
      - studies.md
      - command-line.md
  - Use the result:
      - results.md
      - checks.md
  - Algorithms:
      - algorithms/numerics.md
      - algorithms/search.md
      - algorithms/posterior.md
      - algorithms/refits.md
      - algorithms/many.md
      - algorithms/groups.md
      - algorithms/odes.md
      - algorithms/guesses.md
      - algorithms/evidence.md
      - algorithms/propagation.md
      - forbes.md
  - Extend it:
      - plugins.md
      - plugin-interface.md
      - architecture.md
      - api.md
  - About:
      - migrating.md
      - performance.md
      - limits.md
      - changelog.md
