"""Two jobs on digits: label a few and ship a classifier, then find what two noisy views share."""

import sys
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import sklearn
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_validate, train_test_split
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdircol import (
    DirectionalCollapseScorer,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
    SemiSupervisedClassifier,
)
from skdircol.datasets import load_digits_on_photos
from skdircol.labeling import labeling_curve, plan_audit, rows_to_label
from skdircol.metrics import ResultTable
from skdircol.plotting import ProjectionDisplay

PROJECTIONS = {
    "raw": FunctionTransformer(),
    "PCA": PCA(10),
    "PCA+": PCAPlus(10),
    "PCA++": PCAPlusPlus(10),
}


def label_a_few() -> None:
    X, truth = load_digits(return_X_y=True)
    pool, X_new, pool_truth, new_truth = train_test_split(X, truth, train_size=1200, random_state=0)
    y, batches, accuracies = np.full(len(pool), -1), [], []
    for _ in range(4):
        batches.append(rows_to_label(pool, y, n_rows=20))
        y[batches[-1]] = pool_truth[batches[-1]]
        classifier = SemiSupervisedClassifier().fit(pool, y)
        # The pool is shuffled, so its first rows are random ones.
        first = slice(20 * len(batches))
        logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        logistic.fit(pool[first], pool_truth[first])
        accuracies.append(
            {
                "chosen + pool": classifier.score(X_new, new_truth),
                "random + logistic": logistic.score(X_new, new_truth),
            }
        )
    print("1,200 unlabelled digits, labelled 20 at a time. The last columns are accuracy on new")
    print("rows. 'changed' tells when to stop, and needs no held-out labels.\n")
    curve = labeling_curve(pool, y, batches)
    print(ResultTable(row | accuracy for row, accuracy in zip(curve, accuracies, strict=True)))
    audit = plan_audit(classifier, X_new, coverage=0.8, n_rows=100)
    model = audit.certify(new_truth[audit.rows])
    print(f"\nAnswering {model.coverage_:.0%} of new rows, after an audit of 100 more labels:")
    print(textwrap.fill(str(model.certificate_), 90), end="\n\n\n")


def held_out_bound(pipeline: Pipeline, X: np.ndarray, y: np.ndarray) -> float:
    """Return the 2-way, 10-shot bound from rows that the projection has not seen."""
    return NearestCentroidCertified().fit(pipeline[0].transform(X), y).error_bound(10, n_ways=2)


def find_what_views_share(figure_path: Path) -> None:
    data, rows = load_digits_on_photos(), []
    scoring = {
        "accuracy": "accuracy",
        "collapse": DirectionalCollapseScorer(),
        "bound": held_out_bound,
    }
    figure, axes = plt.subplots(1, 4, figsize=(16, 4.2), layout="constrained")
    for ax, (name, projection) in zip(axes, PROJECTIONS.items(), strict=True):
        with sklearn.config_context(enable_metadata_routing=True):
            folds = cross_validate(
                make_pipeline(projection, NearestCentroidCertified()),
                data.X,
                data.y,
                params={"X_pos": data.X_pos} if "+" in name else None,
                scoring=scoring,
                return_estimator=True,
                return_indices=True,
            )
        accuracy, collapse, bound = (float(np.mean(folds[f"test_{key}"])) for key in scoring)
        rows.append(
            {
                "features": name,
                "accuracy": accuracy,
                "directional CDNV": -collapse,
                "10-shot bound": bound,
            }
        )
        held_out = folds["indices"]["test"][0]
        # The raw view shows two central pixels, as the digits leave the corners blank.
        columns = (27, 36) if name == "raw" else (0, 1)
        ProjectionDisplay.from_estimator(
            folds["estimator"][0][0], data.X[held_out], data.y[held_out], components=columns, ax=ax
        )
        ax.set_title(f"{name}: accuracy {accuracy:.2f}")
        if ax is not axes[-1]:
            ax.get_legend().remove()
    print("Digits on photographs, 5-fold cross-validation. PCA+ and PCA++ see pairs and no labels.")
    print("The bound is for 2-way tasks. It and the CDNV are estimates from the held-out rows.\n")
    print(ResultTable(rows))
    figure_path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(figure_path, dpi=100)
    print(f"\nThe held-out projections are in {figure_path}")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    label_a_few()
    find_what_views_share(Path(sys.argv[1] if len(sys.argv) > 1 else "build/demo.png"))
