import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import make_classification
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from histoflow import CevPCA
from histoflow.methods.balance import rebalance
from histoflow.numerics import gram
from histoflow.numerics.kernels import KERNELS, KernelParams, fit_machine
from histoflow.numerics.pca import Components, Projection, project


@given(st.integers(0, 999), st.integers(8, 40), st.sampled_from([5, 300, 4500]), st.sampled_from([0.3, 0.6, 0.9]))
def test_gram_pca_equals_scikit_learns_on_new_rows(seed, rows, width, cev):
    random = np.random.default_rng(seed)
    X = (random.normal(size=(rows + 5, 30)) * 0.8 ** np.arange(30)) @ random.normal(size=(30, width)) + 7
    X[:, 0] = 3
    X = X.astype(np.float32)
    train, test = X[:rows], X[rows:]
    theirs = (
        make_pipeline(StandardScaler(), PCA(cev, svd_solver="full"))
        .fit(train.astype(float))
        .transform(test.astype(float))
    )
    matrix = gram.Gram.of(train, np.arange(rows))
    through_gram = Components.of(matrix).transform(matrix.cross(test).dots, theirs.shape[1])
    for ours in (CevPCA(cev).fit(train).transform(test), through_gram):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours @ ours.T, theirs @ theirs.T, atol=1e-3 * (theirs**2).sum(axis=1).max())


def test_many_rows_are_projected_and_scored_in_chunks_to_the_same_result(monkeypatch):
    X, y, new, _ = dataset(3)
    blocks, pcas = np.hsplit(X, [5]), [PCA(2), PCA(4)]
    theirs = np.hstack([pca.fit_transform(block) for pca, block in zip(pcas, blocks, strict=True)])
    projections = [Projection(pca.mean_, pca.components_.T, np.ones(pca.n_components_)) for pca in pcas]
    machine = fit_machine(X, y, np.ones(len(y)), 3, KernelParams())
    at_once = machine.scores(new)
    monkeypatch.setattr("histoflow.numerics.pca._VALUES_AT_ONCE", 100)
    monkeypatch.setattr("histoflow.numerics.kernels._ROWS_AT_ONCE", 7)
    np.testing.assert_allclose(project(projections, blocks), theirs - 1, atol=1e-4)
    np.testing.assert_allclose(machine.scores(new), at_once, atol=1e-4)


def dataset(classes, rows=300):
    X, y = make_classification(rows + 400, 12, n_informative=6, n_classes=classes, random_state=0)
    return X[:rows].astype(np.float32), y[:rows], X[rows:].astype(np.float32), y[rows:]


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_svm_is_scikit_learns(kernel):
    X, y, new, _ = dataset(2)
    weights = np.where(y, 0.5, 2)
    ours = fit_machine(X, y, weights, 2, KernelParams(kernel)).scores(new)[:, 1]
    svc = SVC(kernel=kernel, C=5 / (12 * X.var()) if kernel == "linear" else 5).fit(X, y, weights)
    np.testing.assert_allclose(ours, svc.decision_function(new), atol=0.02)


def test_many_classes_agree_with_the_vote_and_a_missing_class_is_impossible():
    X, y, new, _ = dataset(4)
    scores = fit_machine(X, y + 1, np.ones(300), 5, KernelParams()).scores(new)
    decided = scores.max(axis=1) > 0.01
    assert decided.mean() > 0.9
    np.testing.assert_array_equal(scores.argmax(axis=1)[decided], SVC(C=5).fit(X, y + 1).predict(new)[decided])
    assert np.isneginf(scores[:, 0]).all()


def test_least_squares_is_kernel_ridge():
    X, y, new, _ = dataset(3)
    weights = 0.5 + y
    theirs = KernelRidge(alpha=1 / 5, kernel="rbf", gamma=1 / (12 * X.var())).fit(
        X, 2 * (np.eye(3)[y] - 1 / 3), weights
    )
    ours = fit_machine(X, y, weights, 3, KernelParams(least_squares=True)).scores(new)
    np.testing.assert_allclose(ours, theirs.predict(new), atol=1e-3)


@pytest.mark.parametrize("least_squares", [False, True])
def test_the_scalable_solvers_keep_the_accuracy(monkeypatch, least_squares):
    X, y, new, truth = dataset(3, rows=2000)

    def accuracy():
        machine = fit_machine(X, y, np.ones(2000), 3, KernelParams(least_squares=least_squares))
        return len(machine.vectors), np.mean(machine.scores(new).argmax(axis=1) == truth)

    exact = accuracy()
    monkeypatch.setattr(gram, "MAX_BASIS", 400)
    assert accuracy() == (400, pytest.approx(exact[1], abs=0.02))


def test_balancing():
    rows, labels, groups = np.arange(9.0)[:, None], np.array([0] * 6 + [1] * 2 + [2]), np.array([0] * 5 + [1, 2, 3, 4])
    made, made_labels, _ = rebalance(rows, labels, groups, "smote", 0)
    assert np.bincount(made_labels).tolist() == [6, 6, 1]
    assert ((made[9:] >= 6) & (made[9:] <= 7)).all()
    assert np.bincount(labels, rebalance(rows, labels, groups, "weights", 0)[2]) == pytest.approx([3, 3, 3])
    assert np.bincount(groups, rebalance(rows, labels, groups, "patients", 0)[2]) == pytest.approx([1.5] * 4 + [3])
