"""What the stored-format fixtures hold. It uses the public API only, so any release can run it.

To write the fixture of a release, with that release installed:

    python tests/stored_cases.py tests/package/stored/models_N.pickle.xz
    python tests/stored_cases.py tests/package/stored/copies_N.pickle.xz
"""

import copy
import io
import lzma
import pickle
import sys
import warnings

import joblib
import numpy as np
import pandas as pd

import skdircol
from skdircol import backends, datasets, fewshot, metrics

Y = np.arange(48) % 3
SOME_OF_Y = np.where(np.arange(48) < 9, Y, -1)
TAGS = [["a", "b"], ["b"], []] * 16
FIXED = {"n_components": 2, "truncation": 3, "shrinkage": 0.1}


def shifted(X, rng):
    return X + np.sin(7 * X[:, ::-1])


def second_view(X):
    return np.sin(X[:, :3]) + X[:, 1:]


def data():
    X = np.random.default_rng(0).normal(size=(48, 4)) + 4 * np.eye(4)[Y]
    sources = {
        "y": {"y": Y},
        "X_pos": {"X_pos": np.roll(X, 3, axis=0)},
        "pair_ids": {"pair_ids": np.arange(48) % 12},
        "augment": {},
    }
    return X, sources


def estimators():
    """Yield a name, an estimator, the method that fits it, X, and the other arguments."""
    X, sources = data()
    classifier, scorer = skdircol.NearestCentroidCertified, skdircol.DirectionalCollapseScorer
    named = {"y": np.array(["a", "b", "c"])[Y]}
    frame = pd.DataFrame(X.astype(np.float32), columns=list("pqrs"))
    for method in "fit", "partial_fit":
        for bound in "cantelli", "fourth_moment", None:
            yield f"classifier {bound} {method}", classifier(bound=bound), method, X, sources["y"]
        own = classifier(backend=backends.Backend(np))
        yield f"classifier backend {method}", own, method, X, sources["y"]
        yield f"classifier frame {method}", classifier(debias=False), method, frame, named
        yield f"scorer {method}", scorer(), method, X, sources["y"]
        for source, arguments in sources.items():
            for solver in ["features", "samples", "iterative"][: 3 if method == "fit" else 1]:
                common = {"solver": solver, "augment": shifted if source == "augment" else None}
                for name, model in {
                    "pca++": skdircol.PCAPlusPlus(**common),
                    "pca++ fixed": skdircol.PCAPlusPlus(**FIXED, pool_views=False, **common),
                    "pca+": skdircol.PCAPlus(2, **common),
                }.items():
                    yield f"{name} {source} {solver} {method}", model, method, X, arguments
    declared = {"y": Y, "classes": [0, 1, 2, 3]}
    yield "classifier declared", classifier(), "partial_fit", X, declared
    if hasattr(skdircol, "FewShotClassifier"):
        for name, model in {
            "few-shot": skdircol.FewShotClassifier(),
            "few-shot landmarks": skdircol.FewShotClassifier(n_landmarks=12),
            "classifier not resumable": classifier(resumable=False),
            "classifier conditional": classifier(bound="conditional"),
            "pca++ signal": skdircol.PCAPlusPlus(scaling="signal", n_neighbors=4),
            "pca++ robust": skdircol.PCAPlusPlus(robust=True),
            "abstaining": fewshot.AbstainingClassifier(classifier(), target_error=0.3),
        }.items():
            yield name, model, "fit", X, sources["y"]
    if hasattr(skdircol, "SemiSupervisedClassifier"):
        yield "semi-supervised", skdircol.SemiSupervisedClassifier(), "fit", X, {"y": SOME_OF_Y}
    if hasattr(skdircol.PCAPlusPlus, "transform_pos"):
        other = {"X_pos": second_view(X)}
        for method in "fit", "partial_fit":
            yield f"pca++ other columns {method}", skdircol.PCAPlusPlus(), method, X, other
        yield "compact", skdircol.FewShotClassifier(compact=True), "fit", X, sources["y"]
        yield "scorer n_shots", scorer(n_shots=5), "fit", X, sources["y"]
    if hasattr(skdircol, "MultiLabelClassifier"):
        for name, tags in {"tags": TAGS, "tags pool": TAGS[:15] + [None] * 33}.items():
            yield name, skdircol.MultiLabelClassifier(), "fit", X, {"Y": tags}


def records():
    X, _ = data()
    fitted = skdircol.NearestCentroidCertified().fit(X[:24], Y[:24])
    result = {
        "Certificate": fitted.certify(X[24:], Y[24:]),
        "few-shot Certificate": fewshot.certify_few_shot(X, Y, 2),
        "Forecast": fewshot.forecast_error(X, Y, 30),
        "FewShotError": fewshot.few_shot_error(X, Y, 2, n_episodes=5),
        "FewShotSplit": fewshot.FewShotSplit(2, n_episodes=3),
        "ClassMoments": fitted.moments_,
        "ResultTable": metrics.most_confusable_pairs(fitted),
        "VarianceDecomposition": metrics.variance_decomposition(X, Y),
        "TaskInterference": metrics.task_interference(X, Y, np.arange(48) % 2),
        "ClassDistribution": datasets.make_two_point_classes(random_state=0).distribution,
        "NumpyBackend": backends.NumpyBackend(),
        "unfitted": skdircol.PCAPlusPlus(3),
    }
    if hasattr(fewshot, "forecast_curve"):
        result["forecast curve"] = fewshot.forecast_curve(X, Y)
    if hasattr(skdircol, "labeling"):
        pooled = skdircol.SemiSupervisedClassifier().fit(X, SOME_OF_Y)
        result["Audit"] = skdircol.labeling.plan_audit(pooled, X)
    if hasattr(skdircol, "monitoring"):
        result["Evaluation"] = skdircol.labeling.plan_evaluation(fitted, X, n_rows=20)
        result["DriftCheck"] = skdircol.monitoring.check_drift(X[:24], X[24:] + 1)
        certified = result["Audit"].certify(Y[result["Audit"].rows])
        result["ErrorCheck"] = skdircol.monitoring.check_errors(certified, X, Y)
    if hasattr(skdircol, "MultiLabelClassifier"):
        tagger = skdircol.MultiLabelClassifier().fit(X, TAGS)
        result["Evaluation of tags"] = skdircol.labeling.plan_evaluation(tagger, X, n_rows=20)
    return result


def contents(record):
    """Return the public values of a record."""
    if isinstance(record, metrics.ResultTable):
        return {"rows": list(record)}
    if type(record).__name__ == "Audit":
        return {"rows": record.rows, **vars(record.certify(Y[record.rows]).certificate_)}
    if type(record).__name__ == "Evaluation":
        labels = [TAGS[row] for row in record.rows] if record._has_tags else Y[record.rows]
        return {"rows": record.rows, "estimates": record.report(labels)["estimate"]}
    if hasattr(record, "shots_needed"):
        return {"error": record.error(30).mean}
    return {name: value for name, value in vars(record).items() if not name.startswith("_")}


def readings(model, X):
    """Return all that a user can read from a fitted model, by name."""
    result = {
        name: np.array(value)
        for name, value in vars(model).items()
        if name.endswith("_") and isinstance(value, np.ndarray | int | float | str)
    }
    for name, value in (getattr(model, "selection_", None) or {}).items():
        if value is not None:
            result[f"selection {name}"] = np.array(value)
    methods = "transform", "predict", "decision_function", "predict_proba", "predict_set"
    calls = {name: getattr(model, name) for name in methods if hasattr(model, name)}
    if hasattr(model, "predict_set") and hasattr(skdircol, "labeling"):  # from 0.3
        calls["sets by class"] = lambda X: model.predict_set(X, by_class=True)
    if hasattr(model, "kneighbors") and not getattr(model, "compact", False):
        calls["nearest rows"] = lambda X: model.kneighbors(X + 0.1)[1]
    for name, call in calls.items():
        try:
            result[name] = np.asarray(call(X))
        except ValueError as error:
            # A model from before a method asks for a refit.
            if "refit" not in str(error).lower():
                raise
    if getattr(model, "components_pos_", None) is not None:
        result["second view"] = model.transform_pos(second_view(X))
    if hasattr(model, "inverse_transform"):
        result["restored"] = model.inverse_transform(model.transform(X))
    if hasattr(model, "error_bound") and getattr(model, "bound", "") is not None:
        method = "conditional" if getattr(model, "bound", "") == "conditional" else "cantelli"
        result["bounds"] = model.pairwise_error_bound(5, method=method)
        if model.moments_.axis_kurtosis is not None:
            result["fourth moment"] = model.pairwise_error_bound(5, method="fourth_moment")
    return result


def readings_after_a_batch(model, X, arguments):
    """Go on with partial_fit, at fixed settings, since what "auto" chooses may improve."""
    model = copy.deepcopy(model)
    if isinstance(model, skdircol.PCAPlusPlus):
        model.set_params(**FIXED)
    second = {name: 2 * value if name == "X_pos" else value for name, value in arguments.items()}
    try:
        model.partial_fit(2 * X, **second)
    except (ValueError, AttributeError):
        return None
    return readings(model, X)


def dumps(value):
    file = io.BytesIO()
    joblib.dump(value, file)
    return {"pickle": pickle.dumps(value, protocol=4), "joblib": file.getvalue()}


def write_with_copies(path):
    """Store models whose rows have copies, or a class of one row, by pickle and by skops."""
    import skops.io

    X, _ = data()
    rows, classifier = np.r_[:48, :20], skdircol.NearestCentroidCertified
    near = X[rows] + 1e-4 * np.random.default_rng(1).normal(size=(68, 4))
    labelled = {"exact": (X[rows], Y[rows]), "near": (near, Y[rows]), "single": (X[:5], Y[:5])}
    kinds = [classifier, skdircol.DirectionalCollapseScorer, skdircol.PCAPlusPlus]
    kinds += [skdircol.FewShotClassifier] if hasattr(skdircol, "FewShotClassifier") else []
    cases = {}
    for name, (A, y) in labelled.items():
        models = {kind.__name__: kind().fit(A, y) for kind in kinds}
        for kind, model in (models | {"batch": classifier().partial_fit(A, y)}).items():
            stored = {"pickle": pickle.dumps(model, protocol=4), "skops": skops.io.dumps(model)}
            cases[f"{kind} {name}"] = stored, readings(model, X)
    with lzma.open(path, "xb") as file:
        pickle.dump(cases, file, protocol=4)


def write(path):
    cases = {"estimators": {}, "records": {}}
    for name, model, method, X, arguments in estimators():
        if model.get_params().get("resumable") == "auto" and "frame" not in name:
            model.set_params(resumable=True)  # or it is saved without what partial_fit needs
        stored = dumps(getattr(model, method)(X, **arguments))
        after = readings_after_a_batch(pickle.loads(stored["pickle"]), X, arguments)
        columns = list(getattr(X, "columns", []))
        case = stored, np.asarray(X), columns, arguments, readings(model, X), after
        cases["estimators"][name] = case
    for name, record in records().items():
        cases["records"][name] = dumps(record), contents(record)
    with lzma.open(path, "xb") as file:
        pickle.dump(cases, file, protocol=4)


if __name__ == "__main__":
    # By its module's name, so that the models' `augment` function can be found again.
    import stored_cases

    warnings.simplefilter("ignore")
    has_copies = "copies" in sys.argv[1]
    (stored_cases.write_with_copies if has_copies else stored_cases.write)(sys.argv[1])
