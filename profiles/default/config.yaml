# Snakemake loads this profile because it is next to the Snakefile.
__use_yte__: true
__definitions__:
  - import os, sys, tempfile
  # Snakemake writes to the user's cache before it reads the Snakefile, so only a profile can
  # redirect a cache that is not writable.
  - |
    cache_home = os.getenv("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    try:
        os.makedirs(os.path.join(cache_home, "snakemake"), exist_ok=True)
        tempfile.TemporaryFile(dir=os.path.join(cache_home, "snakemake")).close()
    except OSError:
        os.environ["XDG_CACHE_HOME"] = os.path.abspath(".snakemake/cache")
  - has_profile = "SNAKEMAKE_PROFILE" in os.environ or "--profile" in " ".join(sys.argv)

# After a failed check, still record every verdict and draw the other figures.
keep-going: true
# The jobs use one core each, so the default integer programme cannot improve the schedule.
scheduler: greedy
# The scheduler wakes once per timespan for every finished job, and each time reads the size of every
# input of every candidate job. A longer timespan and fewer candidates keep that cheap, but Snakemake
# waits for the last timespan before it exits. A cluster's profile keeps its own submission limit.
?if not has_profile:
  max-jobs-per-timespan: 300/3s
  scheduler-subsample: ?os.cpu_count()
