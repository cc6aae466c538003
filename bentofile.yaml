# Serve the bento with FEWLABEL_PROJECT or FEWLABEL_BUNDLE set to an absolute path.
service: "deploy.bento:Fewlabel"
name: fewlabel
include:
  - /deploy/bento.py
  - /fewlabel/
  - /learning/fewlabel_learning/
  - /models/fewlabel_models/
  - /service/fewlabel_service/
  - /store/fewlabel_store/
  - /training/fewlabel_training/
  - /pyproject.toml
  - /LICENSE
exclude:
  - __pycache__/
