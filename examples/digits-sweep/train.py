"""Scores a support vector machine on scikit-learn's handwritten digits, for one value of C.

    conda env create --file environment.yml
    conda activate ml
    peerbatch submit --wait --sweep C=0.1,1,10 -- python train.py {C}
"""
import json
import sys

from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from digits import load

c = float(sys.argv[1])
scores = cross_val_score(SVC(C=c), *load(), cv=3)
with open("score.json", "w") as result:
    json.dump({"C": c, "folds": scores.tolist(), "accuracy": scores.mean()}, result)
print(f"C={c}: accuracy {scores.mean():.4f}")
