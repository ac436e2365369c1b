"""Whole programs, written with the libraries that JAX's users use. Each is as in programs.py."""

from collections.abc import Callable
from typing import Any

import diffrax
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jax.experimental import sparse
from jax.experimental.ode import odeint
from programs import Program, normal


def training_step(model: Any, inputs: Any, labels: Any) -> Program:
    optimiser = optax.sgd(0.05, momentum=0.9)

    def loss(weights: Any, x: Any, y: Any) -> Any:
        return optax.softmax_cross_entropy_with_integer_labels(model.apply(weights, x), y).mean()

    def step(weights: Any, state: Any, x: Any, y: Any) -> Any:
        updates, state = optimiser.update(jax.grad(loss)(weights, x, y), state)
        return optax.apply_updates(weights, updates)

    weights = jax.jit(model.init)(jax.random.key(0), inputs)
    return step, [*jax.device_get([weights, optimiser.init(weights)]), inputs, labels]


class VisionTransformer(nn.Module):
    @nn.compact
    def __call__(self, images: Any) -> Any:
        x = nn.Conv(96, (4, 4), strides=4)(images).reshape(len(images), -1, 96)
        for _ in range(3):
            x = x + nn.MultiHeadDotProductAttention(3, use_bias=False)(nn.LayerNorm()(x))
            x = x + nn.Dense(96)(nn.gelu(nn.Dense(384)(nn.LayerNorm()(x))))
        return nn.Dense(10)(x.mean(1))


class UNet(nn.Module):
    @nn.compact
    def __call__(self, images: Any) -> Any:
        fine = nn.silu(nn.GroupNorm(4)(nn.Conv(24, (3, 3), use_bias=False)(images)))
        coarse = nn.silu(nn.Conv(48, (3, 3))(nn.avg_pool(fine, (2, 2), (2, 2))))
        both = jnp.concatenate([fine, nn.ConvTranspose(24, (2, 2), (2, 2))(coarse)], -1)
        return nn.Conv(5, (1, 1))(nn.silu(nn.Conv(24, (3, 3))(both)))


class Tagger(nn.Module):
    @nn.compact
    def __call__(self, words: Any) -> Any:
        return nn.Dense(17)(nn.RNN(nn.OptimizedLSTMCell(96))(nn.Embed(5000, 48)(words)))


def classes(count: int, *shape: int) -> Any:
    return (np.abs(normal(*shape)) * 1e4).astype(np.int32) % count


def vit_training() -> Program:
    return training_step(VisionTransformer(), normal(12, 48, 48, 3), classes(10, 12))


def unet_training() -> Program:
    return training_step(UNet(), normal(6, 64, 64, 3), classes(5, 6, 64, 64))


def lstm_training() -> Program:
    return training_step(Tagger(), classes(5000, 12, 60), classes(17, 12, 60))


def epidemic_ensemble() -> Program:
    def spread(_time: Any, people: Any, rates: Any) -> Any:
        infections = rates[0] * people[0] * people[1]
        return jnp.stack([-infections, infections - rates[1] * people[1], rates[1] * people[1]])

    def solve(rates: Any) -> Any:
        return diffrax.diffeqsolve(
            diffrax.ODETerm(spread), diffrax.Dopri5(), 0, 60, 0.1, jnp.array([0.99, 0.01, 0]),
            args=rates, stepsize_controller=diffrax.PIDController(1e-6, 1e-8),
        ).ys

    return jax.vmap(solve), [np.float32([0.5, 0.1]) + 0.02 * normal(200, 2)]


def oscillator_fit() -> Program:
    def miss(constants: Any, observed: Any) -> Any:
        def force(x: Any, _time: Any, k: Any) -> Any:
            return jnp.stack([x[1], -k[0] * x[0] - k[1] * x[1] - k[2] * x[0] ** 3])

        times = jnp.linspace(0, 20, len(observed))
        path = odeint(force, jnp.array([1.0, 0.0]), times, constants, rtol=1e-6, atol=1e-7)
        return ((path[:, 0] - observed) ** 2).sum()

    return jax.grad(miss), [np.float32([1, 0.2, 0.3]), normal(100)]


def gaussian_process() -> Program:
    def evidence(scales: Any, x: Any, y: Any) -> Any:
        apart = (x[:, None] - x[None]) * scales
        covariance = jnp.exp(-0.5 * (apart**2).sum(-1)) + 0.3 * jnp.eye(len(x))
        return jax.scipy.stats.multivariate_normal.logpdf(y, jnp.zeros_like(y), covariance)

    return jax.value_and_grad(evidence), [np.float32([1, 2, 1]), normal(600, 3), normal(600)]


def hidden_markov() -> Program:
    def likelihood(moves: Any, means: Any, seen: Any) -> Any:
        moves = jax.nn.log_softmax(moves)

        def advance(belief: Any, x: Any) -> tuple[Any, None]:
            belief = jax.nn.logsumexp(belief[:, None] + moves, 0)
            return jax.nn.log_softmax(belief + jax.scipy.stats.norm.logpdf(x, means)), None

        return lax.scan(advance, jnp.zeros(len(means)), seen)[0][0]

    return jax.value_and_grad(likelihood, (0, 1)), [normal(12, 12), normal(12), normal(3000)]


def page_rank() -> Program:
    pages, links = 30000, 240000

    def rank(ends: Any) -> Any:
        shares = 1 / jnp.bincount(ends[:, 1], length=pages)[ends[:, 1]]
        matrix = sparse.BCOO((shares, ends), shape=(pages, pages))
        return lax.fori_loop(0, 20, lambda _, x: 0.15 + 0.85 * (matrix @ x), jnp.ones(pages))

    return rank, [classes(pages, links, 2)]


def logistic_lbfgs() -> Program:
    def fit(x: Any, y: Any) -> Any:
        def loss(w: Any) -> Any:
            return optax.sigmoid_binary_cross_entropy(x @ w, y).mean() + 0.05 * w @ w

        solver = optax.lbfgs(linesearch=None, learning_rate=0.5)

        def step(_: Any, state: Any) -> Any:
            update, memory = solver.update(jax.grad(loss)(state[0]), state[1], state[0])
            return state[0] + update, memory

        start = jnp.zeros(x.shape[1])
        return lax.fori_loop(0, 30, step, (start, solver.init(start)))[0]

    x = normal(3000, 40)
    return fit, [x, (x[:, 0] + normal(3000) > 0).astype(np.float32)]


def option_greeks() -> Program:
    def price(market: Any, key: Any) -> Any:
        shocks = jax.random.normal(key, (20000, 64)) * market[1] / 8 - market[1] ** 2 / 128
        return jax.nn.softplus((market[0] * jnp.exp(shocks.cumsum(1))).mean(1) - 100).mean()

    return jax.value_and_grad(price), [np.float32([100, 0.2]), np.uint32([0, 1])]


SUITE: list[Callable[[], Program]] = [
    vit_training, unet_training, lstm_training, epidemic_ensemble, oscillator_fit,
    gaussian_process, hidden_markov, page_rank, logistic_lbfgs, option_greeks,
]
