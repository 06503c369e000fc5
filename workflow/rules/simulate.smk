rule simulate:
    input:
        script=SCRIPTS / "simulate.py",
        code=get_experiment_sources,
    output:
        "results/samples/{experiment}/{shard}.pickle",
    resources:
        **JOB_RESOURCES,
    params:
        seed=config["seed"],
    shell:
        "{PYTHON} {input.script:q} {wildcards.experiment} {params.seed} {wildcards.shard} {output}"
