"""Every public function and method that reads rows, as a job that returns plain numbers."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytest
from outcomes import host

from skdircol import (
    DirectionalCollapseScorer,
    FewShotClassifier,
    MultiLabelClassifier,
    NearestCentroidCertified,
    PCAPlus,
    PCAPlusPlus,
    SemiSupervisedClassifier,
    fewshot,
    labeling,
    metrics,
    monitoring,
    plotting,
    theory,
)

N_CLASSES = 3


@dataclasses.dataclass
class Data:
    """The arguments of a job. ``X_new`` is held out, and shares its labels with ``X``."""

    X: Any
    X_pos: Any
    X_new: Any
    y: Any
    y2: Any
    pair_ids: Any
    fold_ids: Any
    weights: Any
    codes: Callable
    y_at: Callable


def make_data(seed, as_rows=np.asarray, as_labels=np.asarray):
    """Draw classes that overlap a little, with values that even bfloat16 holds exactly."""
    rng = np.random.default_rng(seed)
    y, y2 = rng.permutation([(i % N_CLASSES, i % 2) for i in range(72)]).T
    signal = (
        2.2 * np.eye(N_CLASSES, 5)[y] + 2 * np.eye(2, 5, 3)[y2] + 0.7 * rng.normal(size=(72, 5))
    )
    views = np.round(16 * (signal + 0.4 * rng.normal(size=(3, 72, 5)))) / 16
    ids = np.empty(72, int)
    ids[np.lexsort([y2, y])] = np.arange(72) // 3
    classes = as_list(as_labels(np.arange(N_CLASSES)))
    return Data(
        *map(as_rows, views),
        *map(as_labels, (y, y2, ids, ids % 6)),
        weights=rng.integers(1, 4, 72),
        codes=lambda labels: [classes.index(label) for label in as_list(labels)],
        y_at=lambda rows: as_labels(y[rows]),
    )


def as_list(labels):
    labels = labels.compute() if hasattr(labels, "compute") else labels
    if isinstance(labels, list | tuple):
        return [label.item() if hasattr(label, "item") else label for label in labels]
    return (labels.to_numpy() if hasattr(labels, "to_numpy") else host(labels)).tolist()


def numbers(result):
    """Flatten arrays, records and tables into a list of vectors."""
    if dataclasses.is_dataclass(result):
        result = [value for name, value in vars(result).items() if "pairs" not in name]
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple | metrics.ResultTable):
        return [vector for item in result for vector in numbers(item)]
    return [] if isinstance(result, str | None) else [np.ravel(host(result)).astype(float)]


def assert_one_answer(actual, expected, tolerance=1e-8):
    actual, expected = numbers(actual), numbers(expected)
    assert len(actual) == len(expected) > 0
    for position, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        scale = np.max(np.abs(wanted), initial=1, where=np.isfinite(wanted))
        np.testing.assert_allclose(got, wanted, 0, tolerance * scale, err_msg=f"entry {position}")


def drawn(display):
    return [np.asarray(line.get_ydata(), float) for ax in display.figure_.axes for line in ax.lines]


def use_classifier(model, d):
    X = d.X_new
    return [
        d.codes(model.classes_),
        d.codes(model.predict(X)),
        model.decision_function(X),
        model.predict_proba(X),
        model.predict_log_proba(X),
        model.predict_set(X),
        model.predict_set(X, by_class=True, allow_empty=False),
        model.kneighbors(X) if hasattr(model, "kneighbors") else [],
        model.score_samples(X),
        model.score(X, d.y, d.weights),
        model.certify(X, d.y),
        fewshot.certify(model, X, d.y, class_weight="balanced"),
        fewshot.certify_classes(model, X, d.y)["upper"],
    ]


def use_projection(model, d):
    Z = model.transform(d.X_new)
    return [
        Z,
        model.inverse_transform(Z),
        model.score(d.X, X_pos=d.X_pos),
        model.eigenvalues_,
        model.explained_variance_ratio_,
        model.loadings(2)["pattern"],
    ]


def separate_views(d):
    model = PCAPlusPlus(separate_views=True).fit(d.X, X_pos=d.X_pos)
    return [use_projection(model, d), model.transform_pos(d.X_new)]


def nearest_centroid(d):
    model = NearestCentroidCertified().fit(d.X, d.y)
    pairs = metrics.most_confusable_pairs(model)
    return [
        use_classifier(model, d),
        model.transform(d.X_new),
        model.error_bound(5),
        model.pairwise_error_bound(5),
        model.shots_needed(0.4),
        theory.error_bound(model.moments_, 5),
        [value for value in pairs[0].values() if type(value) is float][-1],
    ]


def conditional_bound(d):
    model = NearestCentroidCertified(bound="conditional").fit(d.X, d.y)
    return [model.pairwise_error_bound(5), model.error_bound(5)]


def abstaining(d):
    model = fewshot.AbstainingClassifier(NearestCentroidCertified(bound=None), target_error=0.4)
    model.fit(d.X, d.y)
    return [model.certificate_, model.answers(d.X_new), d.codes(model.predict(d.X_new))]


def suspects(d):
    table = fewshot.suspect_labels(d.X, d.y)
    return [table["row"], table["score"], d.codes(table["label"]), d.codes(table["suggested"])]


def batches(d):
    model = (
        NearestCentroidCertified().partial_fit(d.X, d.y).partial_fit(d.X_pos, d.y, None, d.weights)
    )
    projection = PCAPlusPlus(2).partial_fit(d.X, d.y).partial_fit(d.X_pos, d.y)
    return [model.centroids_, model.error_bound(5), projection.eigenvalues_]


def scorer(d):
    model = DirectionalCollapseScorer().fit(d.X, d.y)
    return [
        model.directional_cdnv_,
        model.pairwise_cdnv_,
        model.transform(d.X_new),
        model.score(d.X_new, d.y, d.weights),
        DirectionalCollapseScorer(n_shots=5).fit(d.X, d.y).score(d.X_new, d.y),
        DirectionalCollapseScorer().fit_transform(d.X, d.pair_ids),
    ]


def some_labels(d):
    """Give 4 labels a class, as codes: not every type of label has a way to say "none"."""
    codes = np.array(d.codes(d.y))
    firsts = np.concatenate([np.flatnonzero(codes == code)[:4] for code in range(N_CLASSES)])
    some = np.where(np.isin(np.arange(len(codes)), firsts), codes, -1)
    return pd.Series(some, d.y.index) if isinstance(d.y, pd.Series) else some


def semi_supervised(d):
    model = SemiSupervisedClassifier().fit(d.X, some_labels(d))
    assert model.pool_weight_ > 0
    answers = model.predict_proba(d.X_new), model.predict_set(d.X_new)
    return [model.transduction_, model.class_prior_, *answers]


def several_tags(d):
    """Make tags of y and y2. A third of the rows are labelled."""
    tags = np.c_[np.eye(N_CLASSES, dtype=int)[d.codes(d.y)], d.codes(d.y2)]
    known = np.where(np.arange(len(tags))[:, None] % 3 == 0, tags, -1)
    known = pd.DataFrame(known, d.y.index) if isinstance(d.y, pd.Series) else known
    model = MultiLabelClassifier().fit(d.X, known, d.weights)
    plan = labeling.plan_evaluation(model, d.X_new, n_rows=30)
    return [
        model.predict_proba(d.X_new),
        model.predict(d.X_new),
        model.score(d.X_new, known),
        labeling.rows_to_label(d.X, known, 5),
        plan.report(tags[plan.rows])["high"],
        fewshot.suspect_labels(d.X, known)["score"],
        metrics.task_interference(d.X, known).cosines,
    ]


def audit(d):
    plan = labeling.plan_audit(NearestCentroidCertified(bound=None).fit(d.X, d.y), d.X_new)
    return [plan.rows, plan.threshold, plan.certify(d.y_at(plan.rows)).certificate_]


def evaluation(d):
    fitted = NearestCentroidCertified(bound=None).fit(d.X, d.y)
    plan = labeling.plan_evaluation(fitted, d.X_new, n_rows=30)
    report = plan.report(d.y_at(plan.rows))
    return [plan.rows, report["estimate"], report["low"], report["high"]]


def spot_checks(d):
    plan = labeling.plan_audit(NearestCentroidCertified(bound=None).fit(d.X, d.y), d.X_new)
    return monitoring.check_errors(plan.certify(d.y_at(plan.rows)), d.X_pos, d.y)


def projection_display(d):
    display = plotting.ProjectionDisplay.from_estimator(PCAPlusPlus(2).fit(d.X, d.y), d.X, d.y)
    return [np.asarray(points.get_offsets()) for points in display.ax_.collections]


# These take every container.
BLOCKED = {
    "NearestCentroidCertified": nearest_centroid,
    "FewShotClassifier": lambda d: use_classifier(FewShotClassifier().fit(d.X, d.y), d),
    "SemiSupervisedClassifier": semi_supervised,
    "rows_to_label": lambda d: labeling.rows_to_label(d.X, some_labels(d), 5, exclude=[3]),
    "labeling_curve": lambda d: labeling.labeling_curve(d.X, d.y, [range(6), range(6, 18)]),
    "rows_to_label target": lambda d: labeling.rows_to_label(d.X, some_labels(d), 5, target=0),
    "plan_audit": audit,
    "several tags": several_tags,
    "plan_evaluation": evaluation,
    "check_drift": lambda d: monitoring.check_drift(d.X, d.X_new),
    "check_errors": spot_checks,
    "conditional bound": conditional_bound,
    "partial_fit": batches,
    "suspect_labels": suspects,
    "DirectionalCollapseScorer": scorer,
    "PCAPlusPlus X_pos": lambda d: use_projection(PCAPlusPlus().fit(d.X, X_pos=d.X_pos), d),
    "PCAPlusPlus y": lambda d: PCAPlusPlus().fit(d.X, d.y).components_,
    "PCAPlusPlus pair_ids": lambda d: PCAPlusPlus(2).fit(d.X, pair_ids=d.pair_ids).components_,
    "PCAPlusPlus fold_ids": lambda d: (
        PCAPlusPlus(scaling="signal")
        .fit(d.X, X_pos=d.X_pos, fold_ids=d.fold_ids)
        .transform(d.X_new)
    ),
    "PCAPlusPlus robust": lambda d: PCAPlusPlus(2, robust=True).fit(d.X, X_pos=d.X_pos).components_,
    "PCAPlusPlus separate_views": separate_views,
    "PCAPlusPlus fit_transform": lambda d: PCAPlusPlus().fit_transform(d.X, d.pair_ids),
    "PCAPlus": lambda d: PCAPlus(2).fit_transform(d.X, X_pos=d.X_pos),
    "permutation_test_components": lambda d: metrics.permutation_test_components(
        PCAPlusPlus(3, truncation=4, shrinkage=0),
        d.X,
        X_pos=d.X_pos,
        batch_ids=d.y2,
        n_permutations=9,
    ),
    "cdnv directional_cdnv": lambda d: [
        metrics.cdnv(d.X, d.y),
        metrics.directional_cdnv(d.X, d.y),
        metrics.directional_cdnv(d.X, d.y, debias=False),
    ],
    "effective_rank": lambda d: metrics.effective_rank(d.X),
    "task_interference": lambda d: metrics.task_interference(d.X, d.y, d.y2),
    "alignment uniformity spectral_contrastive_loss": lambda d: [
        metrics.alignment(d.X, d.X_pos),
        metrics.uniformity(d.X),
        metrics.spectral_contrastive_loss(d.X, d.X_pos),
    ],
}
# These need rows in any order, and refuse Dask.
LOCAL = {
    "PCAPlusPlus n_neighbors": lambda d: PCAPlusPlus(2, n_neighbors=3).fit_transform(d.X),
    "AbstainingClassifier": abstaining,
    "few_shot_error": lambda d: fewshot.few_shot_error(d.X, d.y, 3, n_episodes=5),
    "few_shot_error estimator": lambda d: fewshot.few_shot_error(
        d.X, d.y, 3, n_episodes=2, estimator=NearestCentroidCertified(bound=None)
    ),
    "forecast_error": lambda d: fewshot.forecast_error(d.X, d.y, 5),
    "forecast_curve": lambda d: fewshot.forecast_curve(d.X, d.y).error(50),
    "certify_few_shot estimator": lambda d: fewshot.certify_few_shot(
        d.X, d.y, 2, n_splits=1, estimator=NearestCentroidCertified(bound=None)
    ),
    "FewShotSplit groups": lambda d: list(
        fewshot.FewShotSplit(2, n_episodes=2).split(d.X, d.y, d.pair_ids)
    ),
    "certify_few_shot": lambda d: fewshot.certify_few_shot(d.X, d.y, 2, n_splits=1),
    "FewShotSplit": lambda d: list(fewshot.FewShotSplit(2, n_episodes=2).split(d.X, d.y)),
    "compare_representations": lambda d: metrics.compare_representations(
        {"a": d.X, "b": d.X_new}, d.y, baseline="a", n_episodes=5
    ),
    "variance_decomposition": lambda d: metrics.variance_decomposition(d.X, d.y),
    "subspace_distance": lambda d: metrics.subspace_distance(d.X, np.ones((1, 5))),
}
DISPLAYS = {
    "CollapseDisplay": lambda d: drawn(plotting.CollapseDisplay.from_data(d.X, d.y)),
    "FewShotErrorDisplay": lambda d: drawn(
        plotting.FewShotErrorDisplay.from_data(d.X, d.y, n_shots=[2], forecast=False, n_episodes=5)
    ),
    "ReliabilityDisplay": lambda d: drawn(
        plotting.ReliabilityDisplay.from_estimator(
            NearestCentroidCertified(bound=None).fit(d.X, d.y), d.X_new, d.y
        )
    ),
    "LabelingCurveDisplay": lambda d: drawn(
        plotting.LabelingCurveDisplay.from_data(d.X, d.y, [[0], range(1, 9)])
    ),
    "ProjectionDisplay": projection_display,
    "TaskInterferenceDisplay": lambda d: drawn(
        plotting.TaskInterferenceDisplay.from_data(d.X, d.y, d.y2)
    ),
    "VarianceDecompositionDisplay": lambda d: drawn(
        plotting.VarianceDecompositionDisplay.from_data(d.X, d.y)
    ),
}
ENTRY_POINTS = BLOCKED | LOCAL | DISPLAYS
every_entry_point = pytest.mark.parametrize("name", ENTRY_POINTS)
