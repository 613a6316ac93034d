site_name: riskmin
site_description: Fast, exact SVMs, linear models and trees, with certificates of optimality
use_directory_urls: false # so that the site can be read from its folder, with no server
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: readthedocs
  highlightjs: false # it would be fetched from elsewhere
  navigation_depth: 2
extra_css: [style.css]

markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.highlight: { noclasses: true, pygments_style: friendly }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: ["docs/hooks.py:FinishedDocstrings"]
            docstring_style: numpy
            docstring_options: { warnings: false }
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

# hooks.py makes index.md and changelog.md from the README and the changelog, and adds the API reference.
nav:
  - Home: index.md
  - Start:
      - installing.md
      - promises.md
      - from-scikit-learn.md
      - benchmarks.md
      - changelog.md
  - Tutorials:
      - tutorial-churn.md
      - tutorial-prices.md
      - tutorial-anomalies.md
  - Models:
      - svm.md
      - kernel-trick.md
      - kernels.md
      - any-loss.md
      - adaptive.md
      - linear-models.md
      - least-squares.md
      - sparse-penalties.md
      - online.md
      - trees.md
      - bayes.md
  - Choosing and keeping one:
      - risk.md
      - tables.md
      - search.md
      - advice.md
      - pictures.md
      - model-files.md
      - export.md
      - compress.md
      - distributed.md
      - gpu.md
  - From a prediction to a decision:
      - intervals.md
      - thresholds.md
      - explanations.md
      - outliers.md
  - Commands:
      - command-line.md
      - data-files.md
      - libsvm.md
  - Working on riskmin:
      - architecture.md
      - extending.md
