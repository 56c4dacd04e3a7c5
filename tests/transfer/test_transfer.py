import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import multivariate_normal
from sklearn.metrics import average_precision_score, roc_auc_score

from jaxfew import gp, kernels, metrics, transfer
from jaxfew.transfer import baselines, search
from tests.checks import assert_close, check_gradient, check_jit_and_vmap

pytestmark = pytest.mark.usefixtures("float64")
Y, NOISE = np.repeat([1.0, -1.0], [2, 6]), 0.05


def problem(rng):
    return kernels.Gaussian(0.3), rng.normal(size=(8, 3)), Y, rng.normal(size=(3, 4, 3))


def dense(kernel, x, support, rho, queries):
    """Equations 3.32 and 3.34, with the noise on the diagonal."""
    rows, own = np.vstack([x, support]), np.arange(len(x) + len(support)) < len(x)
    matrix = kernel(rows) * np.where(own[:, None] == own, 1, rho) + NOISE * np.eye(len(rows))
    return matrix, kernel(rows, queries) * np.where(own, 1, rho)[:, None]


def test_the_mixture_matches_the_dense_formulas(rng):
    kernel, x, y, support = problem(rng)
    queries, y_support = rng.normal(size=(5, 3)), rng.choice([-1.0, 1.0], (3, 4))
    rho, weight = np.array([0.3, 1.0, 0.7]), np.array([0.5, 0.1, 0.2])
    moments = []
    for task, value in [*enumerate(rho), (0, 0.0)]:
        matrix, cross = dense(kernel, x, support[task], value, queries)
        solved = np.linalg.solve(matrix, cross)
        moments.append((np.append(y, y_support[task]) @ solved, 1 - (cross * solved).sum(0)))
    (means, variances), shares = np.swapaxes(moments, 0, 1), np.append(weight, 0.2)
    expected = shares @ means, shares @ (variances + means**2) - (shares @ means) ** 2
    model = transfer.fit(kernel, x, y, support, NOISE, y_support=y_support, rho=rho, weight=weight)
    assert_close(transfer.predict(model, queries), expected)
    blocks = kernel(x, queries), np.array([kernel(rows, queries) for rows in support]), 1.0
    assert_close(transfer.predict_gram(model, *blocks), expected)


@pytest.mark.slow
def test_every_criterion_matches_real_refits(rng):
    kernel, x, y, support = problem(rng)
    matrix, labels = dense(kernel, x, support[0], 0.6, x)[0], np.append(y, np.ones(4))
    mean, variance = np.empty((2, 8))
    for row in range(8):
        rest = np.delete(np.arange(12), row)
        solved = np.linalg.solve(matrix[np.ix_(rest, rest)], matrix[rest, row])
        mean[row], variance[row] = (
            solved @ labels[rest],
            matrix[row, row] - solved @ matrix[rest, row],
        )

    def density(rows):
        return multivariate_normal(cov=matrix[rows, rows]).logpdf(labels[rows])

    errors = expit(10 * (1 - y * mean))
    expected = {
        "pairwise": np.logaddexp(0, 3 * (mean[2:] - mean[:2, None])).mean(),
        "average_precision": 1 - average_precision_score(y, mean),
        "auc": 1 - roc_auc_score(y, mean),
        "log_probability": np.mean(np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance) / 2,
        "squashed": (errors[:2].mean() + errors[2:].mean()) / 2,
        "conditional": density(slice(8)) + density(slice(8, 12)) - density(slice(12)),
    }
    for name, value in expected.items():
        loss = transfer.left_out_loss(kernel, x, y, support, 0.6, NOISE, criterion=name)
        assert_close(loss[0], value)


@pytest.mark.slow
def test_the_eigenvector_path_equals_the_cholesky_path_with_ragged_tasks(rng):
    (kernel, x, y, support), queries = problem(rng), rng.normal(size=(5, 3))
    mask, real = np.arange(8) != 4, np.arange(4) < np.array([[4], [2], [0]])
    padded = np.where(mask[:, None], x, np.nan), y, np.where(real[..., None], support, np.nan)
    fitted = transfer.fit(
        kernel, *padded, NOISE, mask=mask, support_mask=real, criterion="squashed", best=1
    )
    task = int(np.argmax(fitted.weight))
    rows = support[None, task, real[task]]
    fixed = transfer.fit(
        kernel, x[mask], y[mask], rows, NOISE, rho=fitted.rho[task], criterion="squashed"
    )
    assert fitted.ok and fitted.weight[2] == 0 and fitted.rho[task] > 0
    assert_close(fitted.loss[task], fixed.loss[0])
    assert_close(transfer.predict(fitted, queries), transfer.predict(fixed, queries))


def test_rho_runs_from_learning_alone_to_pooling(rng):
    (kernel, x, y, support), queries = problem(rng), rng.normal(size=(5, 3))
    means, variances = jax.vmap(
        lambda rho: transfer.predict(
            transfer.fit(kernel, x, y, support[:1], NOISE, rho=rho), queries
        )
    )(jnp.linspace(0, 1, 6))
    assert_close((means[0], variances[0]), gp.predict(gp.regress(kernel, x, y, NOISE), queries))
    pooled = baselines.pool(kernel, x, y, support[:1], NOISE)
    assert_close((means[-1], variances[-1]), gp.predict(pooled, queries))
    assert (np.diff(variances, axis=0) < 0).all()
    rows, labels, _ = transfer.stack_tasks(x, y, support[:1])
    posterior = gp.regress(transfer.TaskKernel(kernel, 0.4), rows, labels, NOISE)
    assert_close((means[2], variances[2]), gp.predict(posterior, transfer.on_target(queries)))


@pytest.mark.slow
def test_transforms(rng):
    cases = [problem(rng), problem(rng)]
    check_jit_and_vmap(lambda *p: transfer.predict(transfer.fit(*p), p[1] + 1), *cases, 1e-6)
    kernel, x, _, support = cases[0]

    def loss(kernel, x, support, rho, noise):
        return transfer.left_out_loss(kernel, x, Y, support, rho, noise)

    # Repeated rows repeat an eigenvalue, where the derivative of `eigh` would blow up.
    check_gradient(
        loss, kernel, x, support[:, [0, 0, 0, 1]], np.array([0.2, 0.5, 0.9]), jnp.array(0.1)
    )


def clusters(rng, examples, related):
    """Broad classes in 12 dimensions. The first support task may be the target's twin."""
    centres = 0.8 * rng.normal(size=(60, 12))
    centres[1] = centres[0] + (0.2 * rng.normal(size=12) if related else centres[1] - centres[0])

    def draw(classes):
        return centres[classes] + rng.normal(size=(*np.shape(classes), 12))

    x, queries = (draw(np.append([0] * n, rng.integers(21, 60, 100))) for n in (examples, 30))
    return (
        x,
        np.repeat([1, -1], [examples, 100]),
        draw(np.tile(np.arange(1, 21), (15, 1)).T),
        queries,
    )


@jax.jit
def gain(x, y, support, queries):
    kernel, truth = kernels.Gaussian(0.05), jnp.arange(130) < 30
    model, alone = transfer.fit(kernel, x, y, support), gp.regress(kernel, x, y)
    means = transfer.predict(model, queries)[0], gp.predict_mean(alone, queries)
    return metrics.average_precision(truth, means[0]) - metrics.average_precision(truth, means[1])


@pytest.mark.slow
def test_a_related_task_helps_and_unrelated_ones_do_no_harm(rng):
    related, unrelated = (
        np.mean([gain(*clusters(rng, 1, kind)) for _ in range(60)]) for kind in (True, False)
    )
    assert related > 0.1 and unrelated > -0.005


@pytest.mark.parametrize("examples", [1, 5])
@pytest.mark.slow
def test_the_gradient_matches_a_fine_grid(rng, examples):
    kernel, gaps = kernels.Gaussian(0.05), []
    on_grid = jax.jit(
        lambda *p: jax.lax.map(lambda r: transfer.left_out_loss(*p, r), jnp.linspace(0, 1, 101))
    )
    for _ in range(5):
        case = kernel, *clusters(rng, examples, True)[:3]
        gaps.append(transfer.fit(*case).loss - on_grid(*case).min(axis=0))
    assert np.mean(np.array(gaps) < 1e-3) >= 0.99


def test_golden_section_narrows_as_it_should():
    for goal in (0.0, 0.37, 1.0):
        assert (
            abs(search.golden_section(lambda r, g=goal: abs(r - g), jnp.float64)[0] - goal) < 0.014
        )


def test_a_copy_of_a_target_row_in_the_support_is_left_out(rng):
    kernel, x, y, support = problem(rng)
    support[1, 2], real = x[0], np.arange(12).reshape(3, 4) != 6
    model = transfer.fit(kernel, x, y, support)
    assert (model.shared == ~real).all()
    assert_close(model.loss, transfer.fit(kernel, x, y, support, support_mask=real).loss)


@pytest.mark.parametrize("method", [gp.regress, gp.laplace, gp.ep])
def test_task_kernels_are_valid_for_every_kind_of_inference(rng, method):
    kernel, x, y, support = problem(rng)
    rows, labels, _ = transfer.stack_tasks(x, y, support)
    for correlation in (transfer.Star(np.full(3, 0.95)), transfer.Full(rng.normal(size=(4, 4)))):
        assert np.linalg.eigvalsh(correlation(jnp.arange(4), jnp.arange(4))).min() > 0
    assert method(transfer.TaskKernel(kernel, correlation), rows, labels).ok


def test_a_full_matrix_is_learned(rng):
    x = rng.uniform(-3, 3, size=(3, 25, 1))
    labels = np.array([np.sin(2 * x[0, :, 0]), -np.sin(2 * x[1, :, 0]), np.cos(3 * x[2, :, 0])])
    start = transfer.TaskKernel(kernels.Gaussian(1.0), transfer.Full.uniform(3, 0.0))
    posterior, _ = transfer.fit_jointly(
        start, x[0], labels[0], x[1:], y_support=labels[1:], criterion="evidence"
    )
    learned = posterior.kernel.correlation(jnp.arange(3), jnp.arange(3))
    assert learned[0, 1] < -0.9 and abs(learned[0, 2]) < 0.6


def test_only_the_features_that_carry_over_transfer(rng):
    x = rng.uniform(-2, 2, size=(2, 40, 2))
    labels = np.sin(2 * x[..., 0]) + np.array([np.sin(3 * x[0, :, 1]), np.cos(2 * x[1, :, 1])])
    parts = [transfer.TaskKernel(kernels.OnColumns(i, kernels.Gaussian()), [0.5]) for i in (0, 1)]
    posterior, _ = transfer.fit_jointly(
        kernels.WeightedSum(parts),
        x[0],
        labels[0],
        x[1:],
        y_support=labels[1:],
        criterion="evidence",
    )
    shared, private = (part.correlation.rho[0] for part in posterior.kernel.kernels)
    assert shared > 0.9 and private < 0.5


def test_several_rhos_are_fitted_jointly_with_ard(rng):
    start, rhos = transfer.TaskKernel(kernels.Gaussian(np.full(12, 0.05)), [0.5, 0.5]), []
    fit = jax.jit(lambda *problem: transfer.fit_jointly(start, *problem)[0].kernel)
    for _ in range(8):
        x, y, support, _ = clusters(rng, 3, True)
        like_background = x[3:18] + 0.3 * rng.normal(size=(15, 12))
        rhos.append(fit(x, y, np.array([support[0], like_background])).correlation.rho)
    related, misleading = np.median(rhos, axis=0)
    assert related > 0.9 and misleading < 0.5


def test_a_rare_class_borrows_and_is_still_told_apart(rng):
    labels, truth, rates = np.repeat(np.arange(5), [1, 15, 15, 15, 15]), np.arange(500) % 5, []
    for _ in range(20):
        centres = rng.normal(size=(5, 12))
        centres[0] = centres[1] + 0.7 * rng.normal(size=12)
        x, queries = (centres[each] + rng.normal(size=(len(each), 12)) for each in (labels, truth))
        problem = kernels.Gaussian(0.04), x, labels, 5
        for posterior in (
            gp.classify(*problem, noise=0.1),
            transfer.share_labels(*problem, 0, 0.1)[0],
        ):
            correct = gp.predict_mean(posterior, queries).argmax(axis=1) == truth
            rates.append(correct.reshape(-1, 5).mean(axis=0))
    plain, shared = np.mean(rates[::2], axis=0), np.mean(rates[1::2], axis=0)
    assert shared[0] > plain[0] + 0.1 and shared.mean() > plain.mean() and shared[1] > 0.7


@pytest.mark.parametrize("several", [False, True])
def test_baselines_follow_their_equations(rng, several):
    kernel, y, signs = kernels.Gaussian(0.05), np.repeat([1, -1], [3, 20]), np.repeat([1, -1], 8)
    axes = 4 * np.eye(5)  # The target and the first of three support tasks share an axis.
    x, queries = (y > 0)[:, None] * axes[0] + rng.normal(size=(2, 23, 5))
    support = (signs > 0)[:, None] * axes[:3, None] + rng.normal(size=(3, 16, 5))
    options = {"y_support": np.tile(signs, (3, 1))}

    def solve(rows, labels):
        return np.linalg.solve(kernel(rows) + NOISE * np.eye(len(rows)), labels)

    def supports(at):
        return np.array([kernel(at, rows) @ solve(rows, signs) for rows in support])

    posterior, beta = baselines.adapted_ls_svm(
        kernel, x, y, support, NOISE, several=several, **options
    )
    expected = kernel(queries, x) @ solve(x, y - beta @ supports(x)) + beta @ supports(queries)
    assert_close(gp.predict_mean(posterior, queries), expected)
    assert beta[0] > 0 and np.linalg.norm(beta) < 1 + 1e-9 and (several or (beta > 0).sum() == 1)
    expected = kernel(queries, x) @ solve(x, y) + beta @ supports(queries)
    combined = baselines.linear_combination(kernel, x, y, support, beta, NOISE, **options)
    assert_close(gp.predict_mean(combined, queries), expected)


def test_preselection_keeps_ties_and_unknown_tasks():
    kept = transfer.preselect(jnp.array([1.0, jnp.nan, 5.0, 3.0, 3.0]), 2)
    assert kept.tolist() == [False, True, True, True, True]
