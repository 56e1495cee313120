"""A plan's first weights, made in a passing process.

Nothing else on a server needs torch, which would hold hundreds of megabytes for good.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fedheart.core.weights import Layout, Weights
from fedheart.federation.protocol import codec
from fedheart.study.plan import Plan

Build = Callable[[Plan], tuple[Layout, Weights]]


@contextmanager
def builder() -> Iterator[Build]:
    """For one plan. The process loads torch meanwhile, and ends when its input does."""
    if "torch" in sys.modules:
        yield _build
        return
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:

        def build(plan: Plan) -> tuple[Layout, Weights]:
            assert process.stdin and process.stdout
            with process.stdin:
                process.stdin.write(plan.model_dump_json().encode())
            layout = Layout.model_validate_json(process.stdout.readline())
            weights = codec.decode_whole(layout, process.stdout.read())
            return layout, {tensor.name: weights[tensor.name] for tensor in layout.tensors}

        try:
            yield build
        finally:
            process.kill()


def _build(plan: Plan) -> tuple[Layout, Weights]:
    from fedheart.models.networks import initial_weights, layout_of

    return layout_of(plan), initial_weights(plan)


def _answer() -> None:
    import fedheart.models.networks  # noqa: F401

    output, sys.stdout = sys.stdout.buffer, sys.stderr  # A task's code may print.
    if text := sys.stdin.buffer.read():
        layout, weights = _build(Plan.model_validate_json(text))
        output.writelines([layout.model_dump_json().encode(), b"\n", codec.encode_whole(weights)])
        output.close()


if __name__ == "__main__":
    _answer()
