site_name: streameval
strict: true
theme: readthedocs
hooks: [mkdocs_hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions: [admonition]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            show_if_no_docstring: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
nav:
  - Start: index.md
  - Using it:
      - accumulators.md
      - metrics.md
      - decisions.md
      - comparing.md
      - classes.md
      - fixed-memory.md
      - saving.md
      - distributed.md
      - recipes.md
      - production.md
      - monitoring.md
      - command-line.md
      - migrating.md
  - reference.md
  - benchmarks.md
  - Inside:
      - how-it-works.md
      - development.md
not_in_nav: examples/
