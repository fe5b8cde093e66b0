name: ml
channels: [conda-forge]
dependencies: [python=3.12, scikit-learn]
