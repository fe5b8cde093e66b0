"""The data. It travels with train.py, which imports it."""
from sklearn.datasets import load_digits


def load():
    """Returns the images, with their pixels between 0 and 1, and their labels."""
    images, labels = load_digits(return_X_y=True)
    return images / 16, labels
