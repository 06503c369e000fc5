import re
from importlib import import_module


def get_outcome_paths(names):
    return expand(rules.check.output.outcome, experiment=names)


def get_plotted_experiments(wildcards):
    return [name for name in EXPERIMENTS if EXPERIMENTS[name].figure == wildcards.figure]


def format_caption(wildcards):
    plot = import_module(f"shiftproof.plots.{wildcards.figure}")
    text = " ".join(f"**{plot.TITLE}.** {plot.CAPTION}".replace("~", " ").split())
    return re.sub(r"\$(.+?)\$", r"\\ :math:`\1`\\ ", text)


# The job fails if one of its checks did, and so leaves no output that a second call would accept.
rule plot:
    input:
        script=SCRIPTS / "plot.py",
        outcomes=lambda wildcards: get_outcome_paths(get_plotted_experiments(wildcards)),
        entries=lambda wildcards: get_entry_paths(get_plotted_experiments(wildcards)),
        code=lambda wildcards: find_source_files(f"shiftproof.plots.{wildcards.figure}"),
    output:
        "figures/{figure}.pdf",
        report("figures/{figure}.png", caption="../report/figure.rst", category="Figures"),
    resources:
        **JOB_RESOURCES,
    params:
        caption=format_caption,
    shell:
        "{PYTHON} {input.script:q} {wildcards.figure} --outputs {output} "
        "--outcomes {input.outcomes} --entries {input.entries}"
