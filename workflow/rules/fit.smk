rule fit:
    input:
        script=SCRIPTS / "fit.py",
        sample=rules.simulate.output[0],
        code=get_experiment_sources,
    output:
        "results/fits/{experiment}/{shard}.pickle",
    resources:
        **JOB_RESOURCES,
    shell:
        "{PYTHON} {input.script:q} {wildcards.experiment} {input.sample} {output}"
