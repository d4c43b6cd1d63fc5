"""Each use of XLA's internals still has its effect."""

import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

from lra.models.kernels import xla

X = np.ones((512, 512), np.float32)


def python(code, **environment):
    command = [sys.executable, "-c", f"import jax; from lra.models.kernels import xla\n{code}"]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_tuning_flags_exist_and_one_core_each_stops_the_splitting():
    code = (
        "step = jax.jit(jax.numpy.sin).lower(jax.numpy.ones((2048, 2048)))\n"
        "for options in (None, xla.ONE_CORE_EACH):\n"
        "    print('partitions' in step.compile(options).as_text())"
    )
    usual, alone = python(
        code, XLA_FLAGS=" ".join(xla.TUNING_FLAGS), JAX_DISABLE_MOST_OPTIMIZATIONS="0"
    ).split()
    assert alone == "False"
    assert usual == "True" or len(os.sched_getaffinity(0)) == 1


def test_unfused_keeps_an_operation_out_of_its_neighbours():
    def calls(wrap):
        return (
            " call(" in jax.jit(lambda x: wrap(jnp.transpose)(x) + x).lower(X).compile().as_text()
        )

    assert calls(xla.unfused)
    assert not calls(jax.jit)


def test_an_unfused_transposition_moves_the_numbers_itself():
    text = jax.jit(lambda x: xla.unfused(jnp.transpose)(x) + x).lower(X).compile().as_text()
    assert re.search(r"f32\[512,512\]\{1,0\} call\(", text)


def test_quick_compilation_keeps_each_rounding():
    rounded = xla.quickly_compiled(lambda x: (x.astype(jnp.bfloat16) + 256) - 256)(X / 4)
    assert not rounded.any()


def test_compiled_bytes_count_the_temporaries():
    compiled = jax.jit(lambda x: jnp.sin(x @ x.T) @ x[:, 0]).lower(X[:, :8]).compile()
    assert X.nbytes <= xla.compiled_bytes(compiled) < 3 * X.nbytes


def test_computing_off_the_accelerator_leaves_jax_unstarted():
    """No such platform exists, so starting it, as JAX would a GPU, fails."""
    code = (
        "with xla.off_the_accelerator(): print(jax.numpy.ones(2).sum())\n"
        "try: jax.devices()\n"
        "except RuntimeError as error: print(error)"
    )
    assert python(code, JAX_PLATFORMS="absent").startswith("2.0\nUnable to initialize backend")
