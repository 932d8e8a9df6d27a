"""Tan and Kan's benefit function, as an alternative to the value of information."""

import numpy as np

from frugalink.classifiers.svm import SVM
from frugalink.engine.costs import ErrorCosts
from frugalink.engine.evidence.benefit_tables import BenefitTerm, list_bits, select_largest
from frugalink.engine.evidence.posterior import Posterior
from frugalink.engine.evidence.source import LEFT_PREFIX, RIGHT_PREFIX
from frugalink.engine.evidence.source_set import SourceSet
from frugalink.engine.evidence.value_of_information import MAX_PAIRS, ProbabilityChanges, ValueEstimator
from frugalink.engine.model import Model
from frugalink.errors import InputError


class SvmValueEstimator(ValueEstimator):
    """The benefit for a pair is its expected misclassification cost, times the fraction of the SVM's weight norm
    that belongs to the attributes which the actions add. As in the paper, only scored pairs have a benefit.
    """

    def __init__(self, sources: SourceSet, model: Model, costs: ErrorCosts) -> None:
        super().__init__(sources, model, costs)
        if not isinstance(svm := model.evidence_classifier, SVM):
            raise InputError(
                "--benefit svm needs the weights of an SVM over the evidence. "
                "Train with this job's sources and --classifier svm, and pass that model."
            )
        weights = svm.weights * (svm.upper_bounds - svm.lower_bounds)
        # A prior weight is added to the SVM's score as well as being one of its attributes.
        prior_names = {source.prior.attribute_name for source in sources.sources if source.prior}
        weights += np.isin(svm.attributes, list(prior_names)) * (svm.upper_bounds - svm.lower_bounds)
        self._squared_weights = weights**2 / max(float(weights @ weights), 1e-12)
        self._attribute_masks = np.array([self._find_actions(name) for name in svm.attributes])

    def list_benefit_terms(self, posterior: Posterior, changes: ProbabilityChanges) -> list[BenefitTerm]:
        probability, terms = posterior.scores.probability, []
        expected_costs = np.minimum(probability * self.costs.fn_cost, (1 - probability) * self.costs.fp_cost)
        indices = select_largest(expected_costs, MAX_PAIRS)
        acquired_masks = posterior.evidence_scores.acquired_masks[indices]
        single_masks = [1 << bit for bit in range(len(self.sources.actions))]
        for acquired_mask in np.unique(acquired_masks).tolist():
            rows = indices[acquired_masks == acquired_mask]
            for mask in sorted({first | second for first in single_masks for second in single_masks}):
                gain = self._compute_norm_fraction(acquired_mask | mask) - self._compute_norm_fraction(acquired_mask)
                if not mask & acquired_mask and gain > 0:
                    terms.append(BenefitTerm(mask, True, rows, gain * expected_costs[rows]))
        return terms

    def _compute_norm_fraction(self, action_mask: int) -> float:
        return float(np.sqrt(self._squared_weights[self._attribute_masks & action_mask > 0].sum()))

    def _find_actions(self, attribute_name: str) -> int:
        """Return the mask of the actions of which any one gives the attribute a value."""
        sources = self.sources
        owners = (
            source
            for source in sources.sources
            if attribute_name.startswith(f"{source.name}: ")
            or (source.prior and source.prior.attribute_name == attribute_name)
        )
        mask = sources.get_action_mask(next(owners, sources.sources[0]))  # The attributes of search have no prefix.
        for scope, prefix in (("left", LEFT_PREFIX), ("right", RIGHT_PREFIX)):
            if attribute_name.startswith(prefix):
                return sum(1 << bit for bit in list_bits(mask) if sources.actions[bit].scope == scope)
        return mask
