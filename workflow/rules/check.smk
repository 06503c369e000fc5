from shiftproof.replication.experiment import Claim


def get_shard_paths(wildcards):
    count = config["shards"] if EXPERIMENTS[wildcards.experiment].repetitions else 0
    return expand(rules.fit.output, shard=range(count), **wildcards)


def get_entry_paths(names):
    return expand("results/checks/{experiment}.json", experiment=names)


CLAIMS = [name for name in EXPERIMENTS if isinstance(EXPERIMENTS[name], Claim)]


localrules:
    verdicts,
    gate,


rule check:
    input:
        script=SCRIPTS / "check.py",
        shards=get_shard_paths,
        code=get_experiment_sources,
    output:
        outcome="results/outcomes/{experiment}.pickle",
        entry="results/checks/{experiment}.json",
    resources:
        **JOB_RESOURCES,
    shell:
        "{PYTHON} {input.script:q} {wildcards.experiment} {output} {input.shards}"


rule verdicts:
    input:
        script=SCRIPTS / "verdicts.py",
        claims=get_entry_paths(CLAIMS),
        studies=get_entry_paths(name for name in EXPERIMENTS if name not in CLAIMS),
    output:
        claims=report(
            "results/verdicts.json", caption="../report/verdicts.rst", category="Verdicts"
        ),
        studies="results/studies.json",
    shell:
        "{PYTHON} {input.script:q} {output.claims} {input.claims} && "
        "{PYTHON} {input.script:q} {output.studies} {input.studies}"


# Snakemake deletes a failed job's output, so `check` records a failure and this rule reports it.
rule gate:
    input:
        script=SCRIPTS / "gate.py",
        entries=lambda wildcards: get_entry_paths(get_experiment_ids(wildcards.part)),
        verdicts=lambda wildcards: rules.verdicts.output if wildcards.part == "all" else [],
    output:
        touch("results/passed/{part}"),
    shell:
        "{PYTHON} {input.script:q} {input.entries}"
