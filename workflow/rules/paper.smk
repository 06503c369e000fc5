PAPER_SOURCE = ROOT / "paper"
PLOT_MODULES = {f"shiftproof.plots.{experiment.figure}" for experiment in EXPERIMENTS.values()}
HAS_LATEX = all(map(shutil.which, ["latexmk", "pdflatex"]))
LATEX_HINT = (
    "paper/main.pdf needs LaTeX with latexmk. On Debian or Ubuntu run "
    "`apt-get install --no-install-recommends texlive-latex-recommended latexmk lmodern`; "
    "elsewhere install TeX Live or MacTeX. Then run `snakemake --cores all paper`."
)


def get_article_path(wildcards):
    if not HAS_LATEX:
        raise WorkflowError(LATEX_HINT)
    return rules.typeset.output


onsuccess:
    if not HAS_LATEX:
        logger.warning(LATEX_HINT)


localrules:
    tabulate,
    typeset,


rule tabulate:
    input:
        script=SCRIPTS / "tabulate.py",
        outcomes=get_outcome_paths(EXPERIMENTS),
        code=find_source_files("shiftproof.plots.article", *PLOT_MODULES),
    output:
        "results/generated.tex",
    shell:
        "{PYTHON} {input.script:q} {output} {input.outcomes}"


# -norc ignores the user's latexmkrc, which may change the engine or the output directory.
rule typeset:
    input:
        rules.tabulate.output,
        "results/passed/all",
        get_figure_paths("all", ["pdf"]),
        sorted(PAPER_SOURCE.rglob("*.tex")),
    output:
        report("paper/main.pdf", caption="../report/paper.rst", category="Article"),
    log:
        "results/latex.log",
    shell:
        """
        rm -rf results/latex && cp -R {PAPER_SOURCE:q} results/latex && chmod -R u+w results/latex
        (
            cd results/latex && SOURCE_DATE_EPOCH=0 FORCE_SOURCE_DATE=1 \
                latexmk -norc -g -pdf -Werror -halt-on-error -interaction=nonstopmode main.tex
        ) >{log} 2>&1
        mv results/latex/main.pdf {output}
        """


rule paper:
    input:
        get_article_path,
