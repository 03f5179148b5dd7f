"""`paretope demo`."""

from argparse import Namespace

import paretope as pt
from paretope_widgets.cli.options import parser
from paretope_widgets.cli.output import require_writable
from paretope_widgets.cli.run import analyse
from paretope_widgets.cli.settings import Settings
from paretope_widgets.cli.steps import Steps


def main(options: Namespace) -> None:
    """Run the main job, with its defaults, on simulated counts."""
    require_writable(options.out, [], options.overwrite)
    adata = pt.simulate.counts()
    truth = adata.obsm["true_usage"]
    print(f"Simulated {adata.n_obs:,} cells from {truth.shape[1]} archetypes.")
    defaults = parser().parse_args(["run", "simulated", f"--out={options.out}"])
    steps = Steps()
    analyse(adata, None, defaults, "Archetypes of simulated cells", steps, Settings([]))
    found = pt.simulate.recovery(pt.get_fit(adata).usage, truth)
    print(f"The usages correlate with the true ones at r = {found.min():.2f} to {found.max():.2f}.")
    steps.require_all_done()
