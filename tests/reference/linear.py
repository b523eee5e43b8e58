"""What scikit-learn and dp-accounting give, for the linear models, networks and k-means."""

import warnings

import dp_accounting
import numpy as np
from sklearn import cluster, linear_model, metrics, neural_network

ROWS, L1, L2 = 160, 0.02, 0.05


def models(x, rng):
    z = (x - x.mean(0)) / x.std(0)
    signal = z @ [1.0, -0.7, 0.0, 0.4]
    exact = {"tol": 1e-10, "max_iter": 100_000}

    y = (signal + rng.logistic(size=ROWS) > 0.3).astype(int)
    net = {"C": 1 / (ROWS * (L1 + L2)), "l1_ratio": L1 / (L1 + L2), "solver": "saga"}
    fitted = linear_model.LogisticRegression(**net, **exact, random_state=0).fit(z, y)
    yield "logistic", L1, y, None, fitted.predict_proba(z)[:, 1:]

    y = np.digitize(signal + z[:, 2] ** 2 + rng.logistic(size=ROWS), [0, 2])
    fitted = linear_model.LogisticRegression(C=1 / (ROWS * L2), **exact).fit(z, y)
    yield "logistic", 0.0, y, None, fitted.predict_proba(z)

    y = (50 + 20 * (signal + rng.normal(size=ROWS))).round(2)
    net = linear_model.ElasticNet(alpha=L1 + L2, l1_ratio=L1 / (L1 + L2), **exact)
    fitted = net.fit(z, (y - y.mean()) / y.std())
    yield "linear", L1, y, None, y.mean() + y.std() * fitted.predict(z)[:, None]

    years = rng.uniform(0.2, 3, ROWS).round(2)
    y = rng.poisson(years * np.exp(signal / 2))
    rates = linear_model.PoissonRegressor(alpha=L2 * y.mean() / years.mean(), **exact)
    fitted = rates.fit(z, y / years, sample_weight=years)
    yield "poisson", 0.0, y, years, (years * fitted.predict(z))[:, None]


def network(x, rng):
    """The weights before and after one plain step of rate 1, which differ by the gradient."""
    z, y = (x - x.mean(0)) / x.std(0), rng.integers(3, size=ROWS)
    step = {"solver": "sgd", "momentum": 0, "alpha": 0, "learning_rate_init": 1}
    model = neural_network.MLPClassifier((5, 3), batch_size=ROWS, random_state=0, **step)

    def stepped():
        model.partial_fit(z, y, classes=[0, 1, 2])
        layers = zip(model.coefs_, model.intercepts_, strict=True)
        return np.concatenate([np.vstack(layer).T.ravel() for layer in layers])

    before = stepped()
    gradient = before - stepped()
    return {"y": y.tolist(), "weights": before.tolist(), "gradient": gradient.tolist()}


def epsilons():
    for multiplier, steps, delta in [(1.0, 1, 1e-5), (40.0, 100, 1e-6), (6.0, 100, 1e-9)]:
        accountant = dp_accounting.rdp.RdpAccountant(np.arange(1.05, 200, 0.05))
        accountant.compose(dp_accounting.GaussianDpEvent(multiplier), steps)
        yield [steps / (2 * multiplier**2), delta, accountant.get_epsilon(delta)]


def record():
    warnings.simplefilter("error")
    rng = np.random.default_rng(4)
    x = (rng.normal(size=(ROWS, 4)) * [1, 30, 0.01, 5] + [0, 1e6, 0, -3]).round(5)
    runs = [
        {"step": step, "l1": l1, "l2": L2, "y": y.tolist(), "scores": scores.tolist()}
        | ({} if years is None else {"years": years.tolist()})
        | ({} if years is None else {"deviance": metrics.mean_poisson_deviance(y, scores[:, 0])})
        for step, l1, y, years, scores in models(x, rng)
    ]
    lloyd = cluster.KMeans(3, init=x[:3], n_init=1, tol=0).fit(x)
    return {
        "x": x.tolist(),
        "runs": runs,
        "kmeans": {"centres": lloyd.cluster_centers_.tolist(), "inertia": lloyd.inertia_},
        "network": network(x, rng),
        "epsilons": list(epsilons()),
    }
