"""logitkit in a scikit-learn text pipeline, on made-up messages. Run: python examples/text_pipeline.py"""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import logitkit as lk

MESSAGES = {
    "billing": [
        "I was charged twice for one invoice",
        "Please refund the last payment",
        "My invoice shows the wrong amount",
        "When will the refund reach my card",
    ],
    "delivery": [
        "My parcel has not arrived",
        "The courier left the parcel at the wrong address",
        "Tracking says delivered but nothing arrived",
        "When will the courier come",
    ],
    "login": [
        "I forgot my password",
        "The password reset link has expired",
        "My account is locked and I cannot sign in",
        "Please unlock my account",
    ],
}
texts, topics = zip(*((text, topic) for topic, some in MESSAGES.items() for text in some), strict=True)

# This stands where LogisticRegression would. alpha is 1 / C, and there is no solver or max_iter to choose.
steps = make_pipeline(TfidfVectorizer(), lk.LogitRegression(alpha=1))
search = GridSearchCV(steps, {"logitregression__alpha": [0.1, 1, 10]}, cv=4, scoring="neg_log_loss").fit(texts, topics)
pipeline = search.best_estimator_
print(search.best_params_)

new = ["Refund this invoice", "Where is my parcel", "Reset my password"]
for text, topic, probabilities in zip(new, pipeline.predict(new), pipeline.predict_proba(new), strict=True):
    print(f"{text}: {topic} ({probabilities.max():.0%})")
