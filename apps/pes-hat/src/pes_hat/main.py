"""The `pes-hat` command."""

from pes_cli.application import command, new_app, run
from pes_hat import barriers, generate, profiles, refinement, steering

app = new_app("Hydrogen atom transfer in peptides, from sequences to barriers and dynamics.")
command(app, "generate", generate.generate)
command(app, "cut", generate.cut)
command(app, "relabel", generate.relabel)
command(app, "barriers", barriers.barriers)
command(app, "saddle", profiles.saddle)
command(app, "steer", steering.steer)
command(app, "profile", profiles.profile)
command(app, "refine", refinement.refine)


def main() -> None:
    run(app)
