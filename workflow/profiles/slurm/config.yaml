executor: slurm
jobs: 100
latency-wait: 60
# These two let the profile work without an accounting database. Remove them if your cluster has one.
slurm-no-account: true
slurm-status-command: squeue
