"""The cost-sensitive ADTree as a scikit-learn estimator."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any, Self

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from frugalink import classifiers
from frugalink.classifiers.adtree.hyperparameters import REFERENCE_HYPERPARAMETERS, Boosting, Hyperparameters
from frugalink.classifiers.base import Categories, Matrix, Scores
from frugalink.classifiers.serialization import parse_header, parse_list, parse_number, translate_parse_errors
from frugalink.errors import InputError
from frugalink.log_odds import to_probability

UNSEEN_CATEGORY_CODE = -1  # For a category that was absent from training. It fails every equality test.


class ADTreeClassifier(ClassifierMixin, BaseEstimator):
    """A cost-sensitive alternating decision tree for two classes. The second class in sorted order is the match.

    Missing values, and the string and categorical columns of a data frame, need no preprocessing.

    Args:
        cost_ratio: The cost of a false positive divided by that of a false negative. `predict` minimizes the
            expected cost, while `predict_proba` stays calibrated.
        boosting: The loss: `"logistic"`, `"exponential"`, `"adac1"`, `"adac2"` or `"adac3"`.
        rounds: The maximum number of boosting rounds.
        learning_rate: The shrinkage factor of each update, in (0, 1].
        smoothing: The regularization weight that shrinks each score towards zero.
        max_depth: The maximum number of split conditions on a path, or None for no limit.
        max_bins: The maximum number of histogram bins of a numeric feature, or None for one bin for each value.
        max_rows: The row count above which rows are importance-sampled. None also makes each split search read
            every row, instead of a sample weighted by gradient.
        attribute_share: The fraction of features that each split search samples.
        threshold_stride: For a feature with many bins, the interval between the thresholds that are evaluated.
        nodes_searched: The maximum number of nodes searched in a round, or None for all.
        among_best: Each split is chosen at random among this many best features.
        early_stopping: Whether to cross-validate, to choose the number of rounds and calibrate the scores.
        cv: A scikit-learn splitter that holds out each row exactly once. The default is 4 to 10 folds.
        categorical_features: The names or indices of further categorical columns.
        random_state: The seed, or a NumPy `RandomState`.

    Attributes:
        tree_: The fitted `Classifier`.
        classes_: The two class labels.
        categories_: The category names of each categorical feature, by column index.
    """

    def __init__(
        self,
        *,
        cost_ratio: float = 1.0,
        boosting: Boosting = Hyperparameters.boosting,
        rounds: int = Hyperparameters.rounds,
        learning_rate: float = Hyperparameters.learning_rate,
        smoothing: float = Hyperparameters.smoothing,
        max_depth: int | None = Hyperparameters.max_depth,
        max_bins: int | None = Hyperparameters.max_bins,
        max_rows: int | None = Hyperparameters.max_rows,
        attribute_share: float = Hyperparameters.attribute_share,
        threshold_stride: int = Hyperparameters.threshold_stride,
        nodes_searched: int | None = Hyperparameters.nodes_searched,
        among_best: int = Hyperparameters.among_best,
        early_stopping: bool = True,
        cv: Any = None,
        categorical_features: Sequence[int | str] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.cost_ratio = cost_ratio
        self.boosting = boosting
        self.rounds = rounds
        self.learning_rate = learning_rate
        self.smoothing = smoothing
        self.max_depth = max_depth
        self.max_bins = max_bins
        self.max_rows = max_rows
        self.attribute_share = attribute_share
        self.threshold_stride = threshold_stride
        self.nodes_searched = nodes_searched
        self.among_best = among_best
        self.early_stopping = early_stopping
        self.cv = cv
        self.categorical_features = categorical_features
        self.random_state = random_state

    @classmethod
    def published(cls, **changes: Any) -> Self:
        """Create an estimator for the reference algorithm of the papers and Weka: no sampling, binning or shrinkage.

        Args:
            **changes: Constructor parameters that override the reference values.

        Returns:
            An unfitted estimator.
        """
        return cls(**{**asdict(REFERENCE_HYPERPARAMETERS), "early_stopping": False, **changes})

    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """Train the tree.

        Args:
            X: The features, as an array or a data frame.
            y: The class label of each row.
            sample_weight: The weight of each row. The default is 1.
            groups: The group of each row. The rows of a group are held out together.

        Returns:
            This estimator.

        Raises:
            InputError: `y` does not have exactly two classes, or a parameter is invalid.
        """
        categories = self._infer_categories(X)
        values = self._encode_features(X, categories, reset=True)
        labels = column_or_1d(y, warn=True)
        check_classification_targets(check_array(labels, ensure_2d=False, dtype=None, input_name="y"))
        if type_of_target(labels) != "binary":
            raise InputError("Only binary classification is supported: y has more than two classes.")
        self.classes_, is_match = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has one class only; training requires two classes.")
        self.tree_ = classifiers.fit(
            "adtree",
            values,
            is_match,
            attributes=getattr(self, "feature_names_in_", [f"x{index}" for index in range(values.shape[1])]),
            weights=sample_weight,
            groups=groups,
            folds=self._assign_folds(values, is_match, groups),
            categories=categories,
            cost_ratio=self.cost_ratio,
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            quick=not self.early_stopping,
            settings=Hyperparameters(**{field.name: getattr(self, field.name) for field in fields(Hyperparameters)}),
        ).classifier
        self.categories_ = categories
        return self

    def decision_function(self, X: Any) -> Scores:
        """Compute the cost-adjusted score of each row.

        Args:
            X: The features, with the same columns as in `fit`.

        Returns:
            The log-odds minus `log(cost_ratio)`. It is positive where predicting a match has the lower expected cost.
        """
        return self._compute_log_odds(X) - np.log(self.cost_ratio)

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the class with the lower expected cost.

        Args:
            X: The features, with the same columns as in `fit`.

        Returns:
            The class label of each row.
        """
        is_match = self.decision_function(X) > 0
        return self.classes_[is_match.astype(np.intp)]

    def predict_proba(self, X: Any) -> Scores:
        """Predict calibrated class probabilities.

        Args:
            X: The features, with the same columns as in `fit`.

        Returns:
            A matrix with one column for each class, in the order of `classes_`.
        """
        return to_probability(np.outer(self._compute_log_odds(X), [-1, 1]))

    def blame(self, X: Any) -> tuple[float, Scores]:
        """Decompose the log-odds of each row by feature.

        Args:
            X: The features, with the same columns as in `fit`.

        Returns:
            A constant, and a matrix of contributions shaped like `X`. The constant plus a row's sum is its log-odds.
        """
        check_is_fitted(self)
        return self.tree_.blame(self._encode_features(X, self.categories_))

    def to_json(self) -> dict[str, Any]:
        """Serialize the fitted estimator.

        Returns:
            The JSON object that `from_json` loads.

        Raises:
            NotFittedError: The estimator is not fitted.
        """
        check_is_fitted(self)
        return self.tree_.to_json() | {
            "classes": self.classes_.tolist(),
            "cost_ratio": float(self.cost_ratio),
            "named": hasattr(self, "feature_names_in_"),
        }

    @classmethod
    def from_json(cls, model: Any) -> Self:
        """Deserialize an estimator.

        Args:
            model: The JSON object that `to_json` returned.

        Returns:
            An estimator with the same predictions. Training hyperparameters are not stored, so they are the defaults.

        Raises:
            InputError: `model` is corrupt or has an unsupported format version.
        """
        estimator = cls()
        estimator.tree_ = classifiers.from_json(model)
        with translate_parse_errors():
            attributes, estimator.categories_ = parse_header(model)
            estimator.cost_ratio = parse_number(model["cost_ratio"])
            estimator.classes_ = np.array(parse_list(model["classes"]))
            if estimator.classes_.shape != (2,) or estimator.cost_ratio <= 0:
                raise ValueError("expected two classes and a positive cost_ratio")
            estimator.n_features_in_ = len(attributes)
            if model["named"]:
                estimator.feature_names_in_ = np.array(attributes, object)
        return estimator

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

    def _compute_log_odds(self, X: Any) -> Scores:
        check_is_fitted(self)
        return self.tree_.log_odds(self._encode_features(X, self.categories_))

    def _assign_folds(self, values: Matrix, is_match: NDArray[Any], groups: Any) -> NDArray[np.intp] | None:
        if self.cv is None or not self.early_stopping:
            return None
        splits = check_cv(self.cv, is_match, classifier=True).split(values, is_match, groups)
        test_sets = [test_rows for _, test_rows in splits]
        if not np.array_equal(np.sort(rows := np.concatenate(test_sets)), np.arange(len(values))):
            raise InputError("cv must hold out every row exactly once, as KFold does.")
        return np.repeat(np.arange(len(test_sets)), list(map(len, test_sets)))[np.argsort(rows)]

    def _infer_categories(self, X: Any) -> Categories:
        indices, names = set(), []
        if nw.dependencies.is_into_dataframe(X):
            schema = nw.from_native(X, eager_only=True).schema
            names, categorical_dtypes = schema.names(), (nw.String, nw.Categorical, nw.Enum)
            indices = {index for index, dtype in enumerate(schema.dtypes()) if dtype in categorical_dtypes}
        if self.categorical_features is not None:
            for feature in self.categorical_features:
                position = names.index(feature) if isinstance(feature, str) and feature in names else feature
                if isinstance(position, bool | np.bool_) or position not in range(np.shape(X)[1]):
                    raise InputError(f"categorical_features contains {feature!r}, which is not a column of X.")
                indices.add(int(position))
        return {
            index: sorted({name for name in _read_category_names(X, index) if name is not None})
            for index in sorted(indices)
        }

    def _encode_features(self, X: Any, categories: Categories, reset: bool = False) -> Matrix:
        check_options: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": False}
        if not categories:
            return np.asarray(validate_data(self, X, reset=reset, **check_options))
        is_data_frame = nw.dependencies.is_into_dataframe(X)
        X = X if is_data_frame else check_array(X, dtype=object, ensure_all_finite=False)
        validate_data(self, X, reset=reset, skip_check_array=True)
        values = np.empty(X.shape, np.float32)
        for index, names in categories.items():
            codes: dict[str | None, float] = {None: np.nan} | {name: code for code, name in enumerate(names)}
            values[:, index] = [codes.get(name, UNSEEN_CATEGORY_CODE) for name in _read_category_names(X, index)]
        if indices := [index for index in range(X.shape[1]) if index not in categories]:
            numeric = nw.from_native(X, eager_only=True)[:, indices].to_native() if is_data_frame else X[:, indices]
            values[:, indices] = check_array(numeric, **check_options)
        return values


def _read_category_names(X: Any, column_index: int) -> list[str | None]:
    """Return a column as strings. 3 and 3.0 are one category, since a missing value turns integers into floats."""
    if nw.dependencies.is_into_dataframe(X):
        column = nw.from_native(X, eager_only=True)[:, column_index]
        cells = [None if is_null else cell for cell, is_null in zip(column.to_list(), column.is_null(), strict=True)]
    else:
        cells = np.asarray(X, object)[:, column_index].tolist()
    return [
        None if cell is None or cell != cell else cell if isinstance(cell, str) else str(cell).removesuffix(".0")
        for cell in cells
    ]
