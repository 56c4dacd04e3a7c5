site_name: jaxfew
strict: true
exclude_docs: "*.py\n__pycache__/"
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
theme: { name: readthedocs, navigation_depth: 3 }
markdown_extensions: [{ toc: { toc_depth: 3 } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            extensions: [docs/api/docstrings.py]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_docstring_attributes: true
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
nav:
  - First steps: index.md
  - Which method: choosing.md
  - Guides:
      - tables.md
      - novelty.md
      - examples.md
      - logs.md
      - classification.md
      - labelling.md
      - regression.md
      - transfer.md
      - forests.md
      - images.md
      - defects.md
      - export.md
      - serving.md
      - priors.md
      - scale.md
      - core.md
  - Reference:
      - command-line.md
      - model-files.md
      - limits.md
      - thesis.md
      - development.md
      - credits.md
  - Results:
      - Summary: results.md
      - results/speed.md
      - results/novelty-detection.md
      - results/false-alarms.md
      - results/classification.md
      - results/labelling.md
      - results/regression.md
      - results/transfer.md
      - results/forests.md
      - results/images.md
      - results/defects.md
      - results/actions-and-depth.md
      - results/scale.md
      - results/accelerators.md
      - results/thesis.md
      - results/data.md
  - API:
      - api/estimators.md
      - api/kernels.md
      - api/gp.md
      - api/regression.md
      - api/oneclass.md
      - api/active.md
      - api/priors.md
      - api/transfer.md
      - api/forest.md
      - api/vision.md
      - api/tools.md
      - api/files.md
      - api/extending.md
