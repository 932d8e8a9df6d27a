"""Train a `Network` with Adam, on weighted examples."""

from itertools import pairwise

import numpy as np

from frugalink.engine.learning.prior.network import Network

HIDDEN_SIZES = (48, 24)
BATCH_SIZE, LEARNING_RATE, WARM_UP_STEP_COUNT = 512, 4e-3, 50
WEIGHT_DECAY, DROPOUT_RATE, DROPOUT_MASK_COUNT = 0.05, 0.12, 8192


def train_network(names, columns, labels, weights, step_count, seed=0):
    """`columns` has a row for each of `names`, and a column for each example."""
    rng, is_present = np.random.default_rng(seed), np.isfinite(columns[:, ::7])
    is_used = is_present.sum(axis=1) >= 30
    names, columns, is_present = np.array(names)[is_used].tolist(), columns[is_used], is_present[is_used]
    indicator_indices = sorted({row.tobytes(): k for k, row in enumerate(is_present) if not row.all()}.values())
    sizes = len(names) + len(indicator_indices), *HIDDEN_SIZES, 1
    layers = [
        rng.normal(0, inputs**-0.5, (outputs, inputs + 1)).astype(np.float32) for inputs, outputs in pairwise(sizes)
    ]
    means, deviations = np.nanmean(columns[:, ::7], axis=1), np.nanstd(columns[:, ::7], axis=1) + np.float32(0.02)
    network = Network(names, means, deviations, indicator_indices, layers)
    inputs = np.vstack([network.encode_columns(chunk).T for chunk in np.array_split(columns, 50, axis=1)])

    masks = (rng.random((DROPOUT_MASK_COUNT, sizes[0])) >= DROPOUT_RATE) / np.float32(1 - DROPOUT_RATE)
    # Half of each weight, on a log scale, acts through the sampling rate and half through the loss.
    roots = np.sqrt(weights)
    batches = rng.choice(len(labels), (step_count, BATCH_SIZE), p=roots / roots.sum())
    loss_weights = (roots * roots.sum() / weights.sum() / BATCH_SIZE).astype(np.float32)
    moments = [np.zeros((2, *layer.shape), np.float32) for layer in layers]
    for step, rows in enumerate(batches, 1):
        batch = inputs[rows] * masks[rng.integers(len(masks) - BATCH_SIZE) :][:BATCH_SIZE]
        gradients = _compute_gradients(layers, batch, labels[rows], loss_weights[rows])
        rate = LEARNING_RATE * min(step / WARM_UP_STEP_COUNT, 1) * (1 - step / step_count)
        for layer, gradient, (mean, square) in zip(layers, gradients, moments, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            layer -= rate * (mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-7) + WEIGHT_DECAY * layer)
    return network


def _compute_gradients(layers, batch, labels, weights):
    activations = [batch]
    for layer in layers:
        outputs = activations[-1] @ layer[:, :-1].T + layer[:, -1]
        activations.append(np.maximum(outputs, 0))
    errors = (1 / (1 + np.exp(-outputs.clip(-30, 30))) - labels[:, None]) * weights[:, None]
    gradients = []
    for layer, inputs in zip(layers[::-1], activations[-2::-1], strict=True):
        gradients.insert(0, np.column_stack([errors.T @ inputs, errors.sum(axis=0)]))
        if inputs is not batch:
            errors = errors @ layer[:, :-1] * (inputs > 0)
    return gradients
