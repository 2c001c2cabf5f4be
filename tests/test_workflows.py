from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import logitkit as lk
from tests.test_examples import run


def test_credit_model(monkeypatch):
    example = run("credit_model.py", monkeypatch)
    model, loans = example["model"], example["loans"]
    coef = dict(zip(model.terms_, model.coef_[0], strict=True))
    assert_allclose([coef["income"], coef["utilisation"], coef["late_payments"]], [-2e-5, 2.5, 0.6], rtol=0.3)
    assert coef["enquiries"] == 0
    assert lk.LogitRegression().fit(loans, example["defaulted"]).coef_[0, loans.columns.index("enquiries")] < 0
    assert_allclose(example["scores"], model.predict_proba(example["applicants"])[:, 1], rtol=1e-10)


def test_text_pipeline(monkeypatch):
    example = run("text_pipeline.py", monkeypatch)
    pipeline, new = example["pipeline"], example["new"]
    assert pipeline.predict(new).tolist() == ["billing", "delivery", "login"]
    original = clone(pipeline).set_params(logitregression=LogisticRegression(C=10, solver="newton-cg", tol=1e-10))
    original.fit(example["texts"], example["topics"])
    assert_allclose(pipeline.predict_proba(new), original.predict_proba(new), atol=1e-4)
