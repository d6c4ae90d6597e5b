"""scikit-learn's models, exported by skl2onnx, give scikit-learn's own results."""

import os

import numpy as np
import pytest
from kernlet_sim import boards
from kernlet_sim.klm import validation
from kernlet_sim.oracle import Oracle
from kernlet_tools.convert import convert
from kernlet_tools.device import build
from kernlet_tools.errors import KernletError
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.impute import SimpleImputer
from sklearn.mixture import BayesianGaussianMixture, GaussianMixture
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.support.boards import session
from tests.support.onnx_graphs import damaged

pytestmark = pytest.mark.filterwarnings("ignore")

NAMES = {2: np.array(["idle", "walk"]), 4: np.array([3, 5, 8, 13])}
FEW = {"n_estimators": 6, "max_depth": 4, "random_state": 0}


def data(classes, count=160):
    random = np.random.default_rng(classes)
    truth = random.integers(classes, size=count)
    x = (random.normal(size=(classes, 5))[truth] + random.normal(size=(count, 5))) * [1, 2, 0.5, 3, 1] + [
        0,
        9,
        0,
        -4,
        1,
    ]
    return x.astype(np.float32), NAMES[classes][truth]


def converted(model, x, folder, options=None, **settings):
    (folder / "model.onnx").write_bytes(to_onnx(model, x[:1], options=options).SerializeToString())
    return convert(folder / "model.onnx", **settings).program


def assert_near(got, expected):
    np.testing.assert_allclose(got.reshape(expected.shape), expected, 0, 1e-4 * max(1, np.abs(expected).max()))


def on_thresholds(model, x):
    """Samples whose features lie on the trees' thresholds, or one float32 to either side."""
    parts = np.ravel(model.estimators_) if hasattr(model, "estimators_") else [model]
    trees = [each.tree_ for each in parts if hasattr(each, "tree_")]
    if not trees:
        return x
    random, x = np.random.default_rng(0), x.copy()
    for feature in range(x.shape[1]):
        edges = np.float32(np.concatenate([tree.threshold[tree.feature == feature] for tree in trees]))
        x[:, feature] = random.choice([*edges, *np.nextafter(edges, np.inf), *np.nextafter(edges, -np.inf), 0], len(x))
    return x


def scaled(model, scaler=preprocessing.StandardScaler):
    return make_pipeline(scaler(), model)


CLASSIFIERS = {
    "logistic": lambda: scaled(linear_model.LogisticRegression(), preprocessing.MaxAbsScaler),
    "sgd": lambda: scaled(linear_model.SGDClassifier(loss="log_loss", alpha=0.1), preprocessing.MinMaxScaler),
    "ridge": lambda: scaled(linear_model.RidgeClassifier(), preprocessing.RobustScaler),
    "polynomial": lambda: make_pipeline(preprocessing.PolynomialFeatures(), GaussianNB()),
    "calibrated svc": lambda: CalibratedClassifierCV(svm.SVC(), ensemble=False),
    "linear svc": svm.LinearSVC,
    **{f"svc {kind}": lambda kind=kind: scaled(svm.SVC(kernel=kind)) for kind in ("linear", "poly", "rbf", "sigmoid")},
    "svc unscaled": svm.NuSVC,
    "svc with probabilities": lambda: svm.SVC(probability=True, random_state=0),
    "mlp": lambda: make_pipeline(preprocessing.Normalizer(), PCA(4), MLPClassifier((8,), max_iter=20, random_state=0)),
    "bayes": GaussianNB,
    "linear discriminant": LinearDiscriminantAnalysis,
    "quadratic discriminant": QuadraticDiscriminantAnalysis,
    "logistic against the rest": lambda: OneVsRestClassifier(linear_model.LogisticRegression()),
    "linear svc against the rest": lambda: OneVsRestClassifier(svm.LinearSVC()),
    "svc against the rest": lambda: OneVsRestClassifier(svm.SVC()),
    "sgd against the rest": lambda: OneVsRestClassifier(linear_model.SGDClassifier(random_state=0)),
    "tree": DecisionTreeClassifier,
    "forest": lambda: ensemble.RandomForestClassifier(**FEW),
    "forest with ties": lambda: ensemble.ExtraTreesClassifier(10, random_state=0),
    "scaled forest": lambda: scaled(ensemble.RandomForestClassifier(**FEW)),
    "boosted": lambda: ensemble.GradientBoostingClassifier(**FEW),
    "histograms": lambda: ensemble.HistGradientBoostingClassifier(max_iter=5),
    "ada": lambda: ensemble.AdaBoostClassifier(n_estimators=4),
    "bagged": lambda: ensemble.BaggingClassifier(n_estimators=3, random_state=0),
}
REGRESSORS = {
    "linear": linear_model.LinearRegression,
    "svr": svm.SVR,
    "linear svr": svm.LinearSVR,
    "mlp": lambda: scaled(MLPRegressor(hidden_layer_sizes=(8,), max_iter=20)),
    "tree": DecisionTreeRegressor,
    "forest": lambda: ensemble.RandomForestRegressor(**FEW),
    "boosted": lambda: ensemble.GradientBoostingRegressor(**FEW),
    "histograms": lambda: ensemble.HistGradientBoostingRegressor(max_iter=5),
}


@pytest.mark.parametrize("classes", NAMES)
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_classifier_gives_its_probabilities_and_names_its_classes(kind, classes, tmp_path):
    x, y = data(classes)
    model = CLASSIFIERS[kind]().fit(x[:100], y[:100])
    program, x = converted(model, x, tmp_path), np.vstack([x, on_thresholds(model, x)])
    assert program.labels == list(map(str, NAMES[classes])) and len(program.outputs) == 1
    expected = model.predict_proba(x) if hasattr(model, "predict_proba") else model.decision_function(x)
    expected = np.stack([-expected, expected], 1) if expected.ndim == 1 else expected
    got = Oracle(program).predict(x)
    assert_near(got, expected)
    np.testing.assert_array_equal(got.argmax(1), expected.argmax(1))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_regressor(kind, tmp_path):
    x, _ = data(2)
    model = REGRESSORS[kind]().fit(x, np.sin(x[:, 0]) + x[:, 1])
    program, x = converted(model, x, tmp_path), on_thresholds(model, x)
    assert program.labels is None
    assert_near(Oracle(program).predict(x), model.predict(x))


@pytest.mark.parametrize("kind", ["full", "diag", "tied", "spherical"])
@pytest.mark.parametrize("mixture", [GaussianMixture, BayesianGaussianMixture])
def test_a_mixture(mixture, kind, tmp_path):
    x, _ = data(4)
    model = mixture(n_components=3, covariance_type=kind, random_state=0).fit(x)
    program = converted(model, x, tmp_path)
    assert program.labels == ["0", "1", "2"]
    assert_near(Oracle(program).predict(x), model.predict_proba(x))


@pytest.mark.parametrize(
    "options", [{"zipmap": False}, {"zipmap": False, "output_class_labels": True}, {"zipmap": "columns"}]
)
def test_the_exporters_options_change_nothing(options, tmp_path):
    x, y = data(2)
    model = linear_model.LogisticRegression().fit(x, y)
    program = converted(model, x, tmp_path, options)
    assert program.labels == ["idle", "walk"]
    assert_near(Oracle(program).predict(x), model.predict_proba(x))


@pytest.mark.parametrize("dtype", ["float64", "int64"])
@pytest.mark.parametrize("kind", ["logistic", "forest", "mlp", "boosted"])
def test_features_of_other_dtypes(kind, dtype, tmp_path):
    x, y = data(4)
    model = CLASSIFIERS[kind]().fit(x := x.astype(dtype), y)
    assert_near(Oracle(converted(model, x, tmp_path)).predict(x), model.predict_proba(x))


@pytest.mark.parametrize(
    "model", [CLASSIFIERS["histograms"](), scaled(linear_model.LogisticRegression(), SimpleImputer)]
)
def test_missing_values(model, tmp_path):
    x, y = data(4)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    assert_near(Oracle(converted(model.fit(x, y), x, tmp_path)).predict(x), model.predict_proba(x))


def test_an_svm_that_decides_by_pairs_still_scores_its_classes(tmp_path):
    x, y = data(4)
    program = converted(model := svm.SVC(decision_function_shape="ovo").fit(x, y), x, tmp_path)
    assert_near(Oracle(program).predict(x), model.set_params(decision_function_shape="ovr").decision_function(x))


def test_a_detector_of_outliers_keeps_both_outputs(tmp_path):
    x, _ = data(2)
    model = svm.OneClassSVM().fit(x[:80])
    verdicts, scores = Oracle(converted(model, x, tmp_path)).predict(x[80:])
    assert verdicts.ravel().tolist() == model.predict(x[80:]).tolist()
    assert_near(scores, model.decision_function(x[80:]))


@pytest.mark.parametrize("kind", ["logistic", "mlp", "forest", "svc rbf", "svc with probabilities"])
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_calibrating_keeps_the_classes(kind, dtype, tmp_path):
    x, y = data(4)
    model = CLASSIFIERS[kind]().fit(x := (4 * x).astype(dtype), y)
    program = converted(model, x, tmp_path, calibrate=x)
    layers = [step.op for step in program.steps if not step.name.endswith("/classes")]
    assert kind == "forest" or ("dense_i8" in layers and "dense_f32" not in layers)
    expected = model.predict_proba(x) if hasattr(model, "predict_proba") else model.decision_function(x)
    assert np.mean(Oracle(program).predict(x).argmax(1) == expected.argmax(1)) > 0.9


def test_naive_bayes_is_warned_of_in_int8_and_the_advice_works(tmp_path):
    x, y = data(4)
    program = converted(model := GaussianNB().fit(x, y), x, tmp_path, calibrate=x, activations="int16")
    assert "try --activations int16" in convert(tmp_path / "model.onnx", calibrate=x).warnings[0]
    assert np.abs(Oracle(program).predict(x) - model.predict_proba(x)).max() < 0.03
    assert "softmax_i16" in [step.op for step in program.steps]


@pytest.mark.parametrize(
    "scaler, options",
    [
        *((getattr(preprocessing, f"{kind}Scaler"), None) for kind in ("Standard", "Robust", "MinMax", "MaxAbs")),
        (preprocessing.StandardScaler, {"div": "div"}),
    ],
)
def test_trees_after_a_scaler_agree_on_the_thresholds(scaler, options, tmp_path):
    """Whole numbers fall half-way between those of the training set, which is where the thresholds lie."""
    x = np.random.default_rng(0).integers(0, 40, (400, 12)).astype(np.float32)
    model = scaled(ensemble.RandomForestClassifier(10, random_state=0), scaler)
    model.fit(x[:150], x[:150, :3].sum(1).astype(int) % 3)
    assert_near(Oracle(converted(model, x, tmp_path, options and {scaler: options})).predict(x), model.predict_proba(x))


def test_trees_that_were_fitted_in_float64_mostly_agree_on_the_thresholds(tmp_path):
    """The file lacks the bits that decide. scikit-learn differs from itself more often, given float32."""
    x = np.random.default_rng(0).integers(0, 40, (550, 6))
    model = scaled(ensemble.RandomForestClassifier(10, random_state=0)).fit(x[:150], x[:150, :3].sum(1) % 3)
    results = Oracle(converted(model, np.float32(x), tmp_path)).predict(x), model.predict_proba(np.float32(x))
    ours, own = (np.mean(np.abs(each - model.predict_proba(x)).max(1) > 1e-4) for each in results)
    assert ours < 0.05 < own / 2


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_discriminant_in_a_pipeline_is_warned_of_and_the_advice_works(dtype, tmp_path):
    x, y = data(2)
    model = scaled(LinearDiscriminantAnalysis()).fit(x := x.astype(dtype), y)
    expected = model.predict_proba(x)
    assert_near(Oracle(converted(model[-1], x, tmp_path)).predict(model[0].transform(x)), expected)
    assert not convert(tmp_path / "model.onnx").warnings
    model[-1].coef_ /= 2
    model[-1].intercept_ /= 2
    assert_near(Oracle(converted(model, x, tmp_path)).predict(x), expected)
    assert "halve its coef_ and intercept_" in convert(tmp_path / "model.onnx").warnings[0]


@pytest.mark.parametrize(
    "model, advice",
    [(KNeighborsClassifier(), "train an SVC or a forest"), (OneVsOneClassifier(svm.LinearSVC()), "one-versus-rest")],
)
def test_what_is_refused_gets_advice(model, advice, tmp_path):
    x, y = data(4)
    with pytest.raises(KernletError, match=advice):
        converted(model.fit(x, y), x, tmp_path)


@pytest.mark.parametrize("kind", ["forest", "svc with probabilities", "logistic", "bayes"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damaged_files_are_refused_or_give_a_sound_model(kind, tmp_path):
    (x, y), random, refused = data(2, 40), np.random.default_rng(0), 0
    content = to_onnx(CLASSIFIERS[kind]().fit(x, y), x[:1]).SerializeToString()
    for _ in range(int(os.environ.get("KERNLET_FUZZ", 25))):
        (tmp_path / "model.onnx").write_bytes(damaged(content, random))
        try:
            validation.check(convert(tmp_path / "model.onnx").program)
        except KernletError:
            refused += 1
    assert refused


def test_a_forest_runs_on_the_pico_within_three_tenths_of_a_millisecond(tmp_path):
    x, y = data(4, 2000)
    model = ensemble.RandomForestClassifier(10, max_depth=5, random_state=0).fit(x, y)
    files = build.with_plan("m.klm", converted(model, x, tmp_path).to_bytes(), boards.known()["rpi_pico"], "default")
    script = f"""
import gc, kernlet, time
model = kernlet.load("m.klm")
print(model.classify({x[0].tolist()})[0])
gc.collect()
start = time.ticks_us()
for _ in range(100):
    model.invoke()
print(time.ticks_diff(time.ticks_us(), start) // 100)
"""
    with session("rpi_pico", files, "default") as connection:
        label, microseconds = connection.run(script, 120).split()  # The emulator's clock counts cycles.
    assert label == str(model.predict(x[:1])[0]) and int(microseconds) <= 300
