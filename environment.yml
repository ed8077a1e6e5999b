name: subjlab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  - make
  # The libraries, JupyterLab among them, are the locked ones that `make` installs.
  - pip:
      - --requirement requirements.lock
      - --editable .
