"""The Platt-scaled SVM and the cost-sensitive alternating decision tree (ADTree).

The scikit-learn estimator is in `frugalink.classifiers.estimator`, because scikit-learn is slow to import.
"""

from frugalink.classifiers.base import Classifier, ClassifierFit, ClassifierKind
lazy from frugalink.classifiers.svg_export import svg
lazy from frugalink.classifiers.text_export import rules
lazy from frugalink.classifiers.training import fit, from_json

__all__ = ["Classifier", "ClassifierFit", "ClassifierKind", "fit", "from_json", "rules", "svg"]
