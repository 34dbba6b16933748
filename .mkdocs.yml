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
  - problems.md
  - formulas.md
  - methods.md
  - forbes.md
  - refits.md
  - backends.md
  - results.md
  - checks.md
  - command-line.md
  - data-files.md
  - studies.md
  - plugins.md
  - plugin-interface.md
  - migrating.md
  - performance.md
  - limits.md
  - architecture.md
  - api.md
  - changelog.md
