# config -> simulate -> fit -> check -> plot and tabulate -> paper

from snakemake.utils import min_version, validate

min_version("9.0")


configfile: workflow.basedir + "/workflow/config.yaml"


validate(config, "workflow/config.schema.yaml")


report: "workflow/report/overview.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/simulate.smk"
include: "workflow/rules/fit.smk"
include: "workflow/rules/check.smk"
include: "workflow/rules/plot.smk"
include: "workflow/rules/paper.smk"
include: "workflow/rules/benchmarks.smk"


rule all:
    default_target: True
    input:
        rules.verdicts.output,
        "results/passed/all",
        get_figure_paths("all"),
        rules.tabulate.output,
        rules.typeset.output if HAS_LATEX else [],


for part in PARTS:

    rule:
        name:
            part
        input:
            f"results/passed/{part}",
            get_figure_paths(part),
