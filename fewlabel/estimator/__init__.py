"""`fewlabel.Classifier`: the product's loop as a scikit-learn estimator."""
