"""
Ship a classifier
=================

Fit on ten labels a class, see whether its confidence can be trusted, and certify the error among
the rows that it answers.
"""

from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdircol import FewShotClassifier
from skdircol.fewshot import AbstainingClassifier
from skdircol.plotting import ReliabilityDisplay

X, y = load_digits(return_X_y=True)
X_train, X_rest, y_train, y_rest = train_test_split(
    X, y, train_size=100, stratify=y, random_state=0
)
ours = FewShotClassifier().fit(X_train, y_train)
logistic = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(X_train, y_train)

# %%
# On the left, a calibrated classifier lies on the diagonal. On the right, lower is better.
display = ReliabilityDisplay.from_estimator(
    ours, X_rest, y_rest, name="few-shot", target_error=0.03
)
_ = ReliabilityDisplay.from_estimator(logistic, X_rest, y_rest, name="logistic", ax=display.ax_)

# %%
# The certified share is a little below the point where the curve meets the target, since it allows
# for the luck of these rows.
model = AbstainingClassifier(FrozenEstimator(ours), target_error=0.03).fit(X_rest, y_rest)
print(f"It answers {model.coverage_:.0%} of the rows.\n{model.certificate_}")
