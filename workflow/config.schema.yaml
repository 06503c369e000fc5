$schema: "https://json-schema.org/draft/2020-12/schema"
description: The workflow's settings; config.yaml says what each means.
type: object
additionalProperties: false
required: [seed, shards, mem_mb, runtime, peer_time_limit]
properties:
  seed: {type: integer}
  shards: {type: integer, minimum: 1, maximum: 1000}
  mem_mb: {type: integer, minimum: 1}
  runtime: {type: integer, minimum: 1}
  peer_time_limit: {type: number, exclusiveMinimum: 0}
