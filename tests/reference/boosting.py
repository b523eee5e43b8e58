"""XGBoost's margins, and scikit-learn's metrics of them, for each objective."""

import numpy as np
import xgboost
from scipy.special import expit, softmax
from sklearn import metrics

ROWS = 240
SETTINGS = {"num_trees": 4, "max_depth": 3, "learning_rate": 0.3, "l1": 0.4, "l2": 1.5}
OBJECTIVES = {
    "binary": {"objective": "binary:logistic"},
    "multiclass": {"objective": "multi:softprob", "num_class": 3},
    "regression": {"objective": "reg:squarederror"},
}


def margins(objective, x, y, weight):
    if objective == "regression":
        base = [np.average(y, weights=weight)]
    else:
        base = np.log(np.bincount(y, weights=weight) / weight.sum())
        base = [base[1] - base[0]] if objective == "binary" else base
    data = xgboost.DMatrix(x, label=y, weight=weight, base_margin=np.tile(base, (ROWS, 1)))
    params = {
        "tree_method": "exact",
        "max_depth": SETTINGS["max_depth"],
        "eta": SETTINGS["learning_rate"],
        "alpha": SETTINGS["l1"],
        "lambda": SETTINGS["l2"],
        "min_child_weight": 1,
        "nthread": 1,
        **OBJECTIVES[objective],
    }
    model = xgboost.train(params, data, SETTINGS["num_trees"])
    return model.predict(data, output_margin=True).astype(float).round(7)


def measure(objective, y, margin, weight):
    weighted = {"sample_weight": weight}
    if objective == "regression":
        return {
            "rmse": metrics.root_mean_squared_error(y, margin, **weighted),
            "mae": metrics.mean_absolute_error(y, margin, **weighted),
            "r2": metrics.r2_score(y, margin, **weighted),
        }
    if objective == "binary":
        score, average = expit(margin), "binary"
        guess = (score > 0.5).astype(int)
        false_alarms, hits, _ = metrics.roc_curve(y, score, **weighted)
        found = {"ks": np.abs(hits - false_alarms).max()}
    else:
        score, average = softmax(margin, axis=1), "macro"
        guess, found = score.argmax(axis=1), {}
    return {
        **found,
        "auc": metrics.roc_auc_score(y, score, multi_class="ovr", **weighted),
        "log_loss": metrics.log_loss(y, score, **weighted),
        "accuracy": metrics.accuracy_score(y, guess, **weighted),
        "precision": metrics.precision_score(y, guess, average=average, **weighted),
        "recall": metrics.recall_score(y, guess, average=average, **weighted),
        "f1": metrics.f1_score(y, guess, average=average, **weighted),
        "confusion": metrics.confusion_matrix(y, guess).tolist(),
    }


def record():
    rng = np.random.RandomState(5)
    x = rng.randint(0, 12, (ROWS, 4)).astype(float)
    category = rng.randint(0, 4, ROWS)
    signal = x[:, 0] - x[:, 1] + (x[:, 2] > 6) * 5 + (category == 2) * 6 + rng.normal(0, 2, ROWS)
    x[rng.rand(ROWS, 4) < [0, 0.2, 0.1, 0]] = np.nan
    # Uneven weights keep different splits from tying, which the two would break differently.
    weight = rng.uniform(0.5, 2, ROWS).round(3)
    labels = {
        "binary": (signal > 4).astype(int),
        "multiclass": np.digitize(signal, [1, 7]),
        "regression": signal.round(2),
    }
    one_hot = np.hstack([x, np.eye(4)[category]])
    runs = {}
    for objective, y in labels.items():
        margin = margins(objective, one_hot, y, weight)
        runs[objective] = {
            "labels": y.tolist(),
            "margins": margin.ravel().tolist(),
            "metrics": measure(objective, y, margin, weight),
        }
    return {
        "settings": SETTINGS,
        "numbers": [[None if np.isnan(v) else int(v) for v in column] for column in x.T],
        "category": category.tolist(),
        "weights": weight.tolist(),
        "runs": runs,
    }
