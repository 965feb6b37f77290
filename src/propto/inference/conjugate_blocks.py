"""Integrating out the vectors and matrices whose priors the model kept whole."""

from propto.algebra import build
from propto.algebra.node import Expr
from propto.engines.conjugate.dirichlet import dirichlet_block
from propto.engines.conjugate.wishart import Wishart
from propto.inference.elimination import Pool
from propto.kernel.kernel import Kernel
from propto.model.structure import Simplex


def eliminate_joints(pool: Pool, kernel: Kernel, fixed: dict[str, Expr]) -> None:
    """They go before all else, since no other prior depends on them."""
    for joint in kernel.structure.joints:
        if isinstance(joint, Simplex):
            prior = list(map(build.substitution(fixed), joint.alpha))
            log_kernel = pool.log_kernel(frozenset(joint.names))
            pool.eliminate(dirichlet_block(joint.components, prior, log_kernel, joint.keys, pool.names))
        else:
            pool.eliminate(Wishart(joint, [each for each in kernel.scatters if each.matrix == joint.name]))
