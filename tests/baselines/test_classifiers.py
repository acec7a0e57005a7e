import numpy as np
import pytest
import torch
from scipy import sparse
from sklearn import discriminant_analysis, naive_bayes, neighbors

from tddi.baselines.autoencoder import Autoencoders
from tddi.baselines.bayes import NaiveBayes
from tddi.baselines.centroid import NearestCentroid
from tddi.baselines.lda import StreamingLDA
from tddi.baselines.mixture import Mixtures
from tddi.baselines.neighbours import NearestNeighbours
from tddi.baselines.prototypes import Prototypes
from tddi.data.sequences import Sequences

UNIFORM = np.full(3, 1 / 3)
BATCH_LEARNERS = {
    "centroid": (NearestCentroid, neighbors.NearestCentroid()),
    "lda": (lambda: StreamingLDA(1e-9), discriminant_analysis.LinearDiscriminantAnalysis(priors=UNIFORM)),
    "neighbours": (NearestNeighbours, neighbors.KNeighborsClassifier(weights="distance")),
    "bayes": (NaiveBayes, naive_bayes.MultinomialNB(alpha=0.1, fit_prior=False)),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", BATCH_LEARNERS)
def test_any_batching_agrees_with_learning_everything_at_once(name, seed):
    rng = np.random.default_rng(seed)
    numbers = rng.choice(3, 400, p=[0.6, 0.3, 0.1])
    features = rng.gamma(rng.uniform(2, 4, (3, 5))[numbers]) @ rng.random((5, 5))
    labels, (make, reference) = np.array(["x", "y", "z"])[numbers], BATCH_LEARNERS[name]
    given, classifier = sparse.csr_array(features) if name == "bayes" else features, make()
    for rows in np.split(np.arange(200), np.sort(rng.choice(np.arange(1, 200), 12, replace=False))):
        classifier.learn(given[rows], labels[rows])
    expected = reference.fit(features[:200], labels[:200]).predict(features[200:])
    assert classifier.predict(given[200:]).tolist() == expected.tolist()


def test_a_moving_average_follows_a_label_that_moves():
    features, labels = np.array([[0.0], [0], [7], [4]]), np.array([0, 0, 0, 1])
    for decay, mean in ((1, 7 / 3), (0.5, 7 / 1.75 - 1e-3)):
        classifier = NearestCentroid(decay=decay)
        for row in range(4):
            classifier.learn(features[[row]] + labels[row], labels[[row]])
        boundary = (mean + 5) / 2
        assert classifier.predict(np.array([[boundary - 0.01], [boundary + 0.01]])).tolist() == [0, 1]


@pytest.mark.parametrize("make", [Prototypes, Autoencoders, Mixtures])
def test_a_model_per_label_tells_apart_lines_with_one_mean(make):
    rng, state = np.random.default_rng(0), torch.get_rng_state()
    labels = np.arange(240) % 2
    features = (rng.normal(size=(240, 1)) * rng.normal(size=(2, 6))[labels]).astype(np.float32)
    classifier = make(2)
    for label in (1, 0):
        classifier.learn(features[:200][labels[:200] == label], np.full(100, label))
    assert np.mean(classifier.predict(features[200:]) == labels[200:]) > 0.7
    runs = Sequences(np.concatenate([features[200::2], features[201::2]]), np.array([10, 10, 10, 10]))
    assert classifier.predict(runs).tolist() == [0, 0, 1, 1]
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(ValueError, match="already learned 0"):
        classifier.learn(features, labels)


def test_a_mixture_takes_one_vector_and_huge_ones():
    classifier, line = Mixtures(), np.linspace(1e4, 1e5, 50, dtype=np.float32)[:, None] * np.ones(4, np.float32)
    classifier.learn(np.vstack([line[:1] * 0, line]), np.arange(51).clip(max=1))
    assert classifier.predict(np.vstack([line[:1] * 0, line[:1]])).tolist() == [0, 1]
