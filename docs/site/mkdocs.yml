# Build with: mkdocs build -f docs/site/mkdocs.yml
site_name: lltk
docs_dir: ..
site_dir: ../../.site
strict: true
use_directory_urls: false # so that the built pages also open as files
exclude_docs: |
  /site/
  __pycache__/
hooks: [generate.py]
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
extra_css: [wide.css]
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: # the same anchors as on GitHub
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../.., ../../plugins]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: [parameters.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - getting-started.md
  - concepts.md
  - Guides:
      - commands.md
      - tables.md
      - auto.md
      - reports.md
      - forecasting.md
      - nightly.md
      - large-tables.md
      - state.md
      - certify.md
      - python.md
      - adapters.md
  - Research:
      - compare.md
      - baselines.md
      - mixing.md
      - tutorial.md
      - plugins.md
      - testing.md
  - Methods and results:
      - results.md
      - speed.md
      - certify-methods.md
      - ewa-ll.md
      - majority-votes.md
  - Reference:
      - reference/commands.md
      - reference/components.md
      - reference/checks.md
      - reference/lltk.md
      - reference/modules.md
      - reference/plugins.md
      - glossary.md
  - Project:
      - architecture.md
      - contributing.md
      - changelog.md
