BENCHMARKS = ROOT / "workflow" / "benchmarks"
REFERENCE = ROOT / "workflow" / "reference"
INSTALL_SCRIPT = SCRIPTS / "pip_install.py"
MEASURE_SCRIPT = BENCHMARKS / "measure.py"
SUITES = ["tiny", "medium", "others", "large", "huge", "shapes"]
ESTIMATORS = [
    f"shiftproof.estimators.{path.stem}"
    for path in SOURCE_ROOT.glob("shiftproof/estimators/[!_]*.py")
]


localrules:
    install_peers,
    measure,
    benchmarks,


# The peers depend on torch, so they get a separate environment, with the project's pins.
rule install_peers:
    input:
        peers=BENCHMARKS / "peers.txt",
        constraints=ROOT / "workflow" / "constraints.txt",
    output:
        directory("results/benchmarks/peers"),
    shell:
        """
        {PYTHON} -m venv {output}
        {output}/bin/python {INSTALL_SCRIPT:q} -c {input.constraints:q} -r {input.peers:q}
        {output}/bin/python {INSTALL_SCRIPT:q} --no-deps dro==0.4.3
        """


rule measure:
    input:
        peers=rules.install_peers.output[0],
        code=sorted([*BENCHMARKS.glob("*.py"), *REFERENCE.glob("*.py")]),
        library=find_source_files(*ESTIMATORS),
    output:
        "results/benchmarks/{suite}.json",
    log:
        "results/benchmarks/{suite}.log",
    # Snakemake caps this at --cores, so no other job runs during the single-threaded timing.
    threads: 4096
    params:
        timeout=config["peer_time_limit"],
        python_path=os.pathsep.join([str(SOURCE_ROOT), str(REFERENCE.parent)]),
    shell:
        "OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1 RAYON_NUM_THREADS=1 "
        "PYTHONPATH={params.python_path:q} {input.peers}/bin/python {MEASURE_SCRIPT:q} "
        "{wildcards.suite} {params.timeout} {output} >{log} 2>&1"


rule benchmarks:
    input:
        script=SCRIPTS / "benchmarks.py",
        suites=expand(rules.measure.output, suite=SUITES),
        code=find_source_files("shiftproof.plots.benchmarks"),
    output:
        figure="figures/benchmarks.png",
        table="docs/benchmark-results.md",
    shell:
        "{PYTHON} {input.script:q} {output} {input.suites}"


ruleorder: benchmarks > plot
