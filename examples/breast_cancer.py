"""Three ways to fit scikit-learn's breast-cancer data. Run: python examples/breast_cancer.py

The training rows are separated, so no maximum-likelihood estimate exists. The default solver finds that out and
returns a ridge estimate. Gradient descent and SGD stop early, and say so.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

import logitkit as lk

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=123)
scaler = StandardScaler().fit(X_train)
X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)

models = {
    "gradient descent": lk.LogitRegression(solver="gd").fit(X_train, y_train),
    "default": lk.LogitRegression().fit(X_train, y_train),
    "SGD": lk.LogitRegression(random_state=0).fit_sgd(X_train, y_train),
}
for name, model in models.items():
    right = (model.predict(X_test) == y_test).sum()
    first, second = model.coef_[0, :2]
    print(
        f"{name}: {right} of {len(y_test)} right; intercept {model.interception_:.6f}; {first:.6f}, {second:.6f}, ..."
    )
