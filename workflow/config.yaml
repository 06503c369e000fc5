# Every random stream derives from this seed, the experiment's id and the shard's number.
seed: 0
# Each experiment runs this many shards of its repetitions, one job each.
shards: 1
# The memory (MB) and time limit (minutes) that a job requests from a cluster.
mem_mb: 2000
runtime: 20
# The benchmark's timeout for a peer library, in seconds.
peer_time_limit: 20
