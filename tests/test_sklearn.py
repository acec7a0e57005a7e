import copy
import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from tddi import DomainClassifier, Training
from tddi.data.integers import holds_ids

TINY = Training(pretrain_steps=5, learn_steps=5, center_units=8, action_units=8)
WORDS = {20: "le chat chien dort", 3: "the cat dog sleeps", 100: "die Katze Hund ruht"}


def texts(labels, seed=0):
    rng = np.random.default_rng(seed)
    return [" ".join(rng.choice(WORDS[label].split(), 5)) for label in labels]


@pytest.fixture(scope="module")
def fitted():
    return DomainClassifier(8, training=TINY).fit(texts([20, 3] * 5), [20, 3] * 5)


def test_labels_keep_their_type_and_columns_follow_the_sorted_classes(fitted):
    tests = texts([3, 20, 3], seed=1)
    assert (fitted.classes_.tolist(), fitted.predict(tests).tolist()) == ([3, 20], [3, 20, 3])
    np.testing.assert_allclose(fitted.predict_proba(tests), [[1, 0], [0, 1], [1, 0]], atol=0.1)
    np.testing.assert_array_equal(fitted.transform(tests), fitted.router_.route(tests, exact=True).discrepancy[:, ::-1])


def test_texts_may_be_a_table_of_one_column(fitted):
    tests = texts([3, 20], seed=1)
    np.testing.assert_array_equal(fitted.transform(np.array(tests)[:, None]), fitted.transform(tests))


def test_partial_fit_adds_a_class_and_changes_no_other(fitted):
    tests = texts([3, 20, 100], seed=1)
    grown = copy.copy(fitted).partial_fit(texts([100] * 5), [100] * 5)
    assert grown.predict(tests).tolist() == [3, 20, 100]
    np.testing.assert_allclose(grown.router_.terms(tests)[1][:, :2], fitted.router_.terms(tests)[1], rtol=1e-5)


def test_a_failed_partial_fit_changes_nothing_and_fit_starts_afresh(fitted):
    classifier = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(TypeError, match="label 7"):
        classifier.partial_fit(["die Katze", None], [100, 7])
    assert (classifier.classes_.tolist(), classifier.router_.contexts) == ([3, 20], ["20", "3"])
    assert classifier.fit(["die Katze"], ["de"]).router_.contexts == ["de"]


def test_a_clone_is_unfitted_and_checks_its_data(fitted):
    with pytest.raises(NotFittedError):
        clone(fitted).predict(["le chat"])
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        clone(fitted).fit(["le chat"], [1, 2])
    with pytest.raises(ValueError, match="continuous"):
        clone(fitted).fit(["le chat"], [0.5])


def test_grid_search_on_texts(fitted):
    labels = [20, 3] * 8
    search = GridSearchCV(fitted, {"width": [4]}, cv=2, scoring="roc_auc", error_score="raise")
    assert search.fit(texts(labels), labels).best_score_ == 1
    assert search.best_estimator_.router_.settings.width == 4


def blobs():
    labels = np.arange(80) % 2
    return np.random.default_rng(0).normal(size=(80, 3)) + 10 * labels[:, None], labels


def test_cross_validation_on_features_after_pca(fitted):
    assert cross_val_score(make_pipeline(PCA(2), fitted), *blobs(), cv=2, error_score="raise").tolist() == [1, 1]


def test_integers_are_features_unless_they_are_said_to_be_tokens(fitted):
    features, labels = blobs()
    classifier = clone(fitted).fit(features.astype(int).tolist(), labels)
    assert classifier.predict([[0.5, 0, 0], [9.5, 10, 10]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="expecting 3 features"):
        classifier.predict([[1, 2]])
    classifier.set_params(kind="tokens").fit(np.array([[1, 2, 1], [7, 8, 8]]), [0, 1])
    assert classifier.predict([[8, 7], [2]]).tolist() == [1, 0]


def test_float_sequences_and_an_encoder(fitted):
    features, labels = blobs()
    sequences = np.stack([features, features[:, ::-1]], axis=1)
    assert clone(fitted).fit(sequences, labels).score(list(sequences), labels) == 1
    encoding = clone(fitted).set_params(encoder=lambda text: features[int(text)])
    assert encoding.fit([str(row) for row in range(60)], labels[:60]).predict(["71", "70"]).tolist() == [1, 0]


def test_a_gap_is_named_by_its_row_in_the_whole_data():
    with pytest.raises(TypeError, match=r"^X\[2\] is None"):
        DomainClassifier(8, training=TINY).fit(["a b", "c d", None], ["x", "y", "y"])
    with pytest.raises(ValueError, match=r"^y\[1\] is None"):
        DomainClassifier(8, training=TINY).fit(["a b", "c d"], ["x", None])


@parametrize_with_checks([DomainClassifier(4, training=Training(pretrain_steps=1, learn_steps=1, center_units=4))])
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_declared_classes_have_columns_before_they_have_rows():
    classifier = DomainClassifier(8, training=TINY).partial_fit(texts([20] * 5), [20] * 5, classes=[100, 3, 20])
    tests = texts([3, 20, 100], seed=1)
    assert classifier.classes_.tolist() == [3, 20, 100]
    assert classifier.predict_proba(tests).tolist() == [[0, 1, 0]] * 3
    assert np.isinf(classifier.transform(tests)).tolist() == [[True, False, True]] * 3
    with pytest.raises(ValueError, match="label 7, which is not in classes"):
        classifier.partial_fit(["a b"], [7], classes=[3, 20, 100])
    assert classifier.partial_fit(texts([100, 3] * 5), [100, 3] * 5).predict(tests).tolist() == [3, 20, 100]


@pytest.mark.parametrize("container", [np.ndarray.tolist, np.asarray])
def test_equally_long_rows_of_ids_are_sequences(language, container):
    train, test = (np.concatenate([language.sample(40, name, seed)[0] for name in "ab"]) for seed in (0, 1))
    labels = np.repeat(["a", "b"], 40)
    classifier = DomainClassifier(8, training=TINY).fit(container(train), labels)
    assert classifier.score(container(test), labels) == 1
    assert classifier.predict([test[0, :9].tolist(), test[-1].tolist()]).tolist() == ["a", "b"]
    assert clone(classifier).set_params(kind="vectors").fit(container(train), labels).n_features_in_ == 12


@pytest.mark.parametrize("rows", [2, 20, 150])
def test_tables_of_integers_are_not_taken_for_ids(rows):
    rng, labels = np.random.default_rng(rows), np.arange(150) % 3
    tables = [
        load_digits(return_X_y=True),
        load_wine(return_X_y=True),
        (100 * rng.poisson(rng.gamma(3, 2, (3, 8))[labels]), labels),
        (rng.poisson(rng.gamma(0.5, 1, (3, 40))[labels]), labels),
        ((3 + rng.normal(size=(150, 1)) + rng.normal(size=(150, 12))).round().clip(1, 5), labels),
        (500 + rng.normal(0, 2, (150, 30)).cumsum(1), labels),
    ]
    assert [holds_ids(X[:rows].astype(int), y[:rows]) for X, y in tables] == [False] * len(tables)
