"""
How many labels, and what can I promise?
========================================

Label a small pilot, forecast what more labels would buy, and certify the classifier that you
end up with.
"""

# %%
# Forecast from a pilot
# ---------------------
# With 15 rows a class, the error can be measured up to 14 shots. Past that it is a forecast.
# The bound is the worst case over all distributions with the pilot's moments.
import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skdircol import FewShotClassifier, NearestCentroidCertified
from skdircol.fewshot import certify_few_shot, few_shot_error, forecast_curve
from skdircol.plotting import FewShotErrorDisplay

X, y = load_digits(return_X_y=True)
X_pilot, X_rest, y_pilot, y_rest = train_test_split(
    X, y, train_size=150, stratify=y, random_state=0
)
display = FewShotErrorDisplay.from_data(
    X_pilot, y_pilot, n_shots=[1, 2, 5, 10, 20, 50, 100], methods="conditional", target_error=0.15
)

# Here the other rows have labels too, so the forecast can be checked.
shots = [20, 50, 100]
later = [few_shot_error(X_rest, y_rest, m, n_episodes=30).mean for m in shots]
display.ax_.plot(shots, later, "kx", label="measured on the other rows")
display.ax_.legend(fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
plt.show()

# %%
# Shots for a target
# ------------------
# Nearest centroid soon stops gaining. A classifier that learns a metric goes on, so it reaches a
# low target with far fewer labels, if the other reaches it at all.
for estimator in None, FewShotClassifier():
    curve = forecast_curve(X_pilot, y_pilot, estimator=estimator)
    print(estimator or "Nearest centroid", curve.shots_needed(0.05))

# %%
# Certificates
# ------------
# A certificate holds with a stated confidence, for any distribution. One kind speaks of a fitted
# classifier, and needs rows that it has not seen.
X_train, X_test, y_train, y_test = train_test_split(
    X_rest, y_rest, train_size=500, stratify=y_rest, random_state=0
)
print(NearestCentroidCertified().fit(X_train, y_train).certify(X_test, y_test))

# %%
# The other speaks of the error to expect from any fresh draw of 5 shots a class.
print(certify_few_shot(X_rest, y_rest, n_shots=5))

# %%
# The median over draws has a tighter bound, since no rare and disastrous draw can move it.
print(certify_few_shot(X_rest, y_rest, n_shots=5, quantile=0.5))
