// The BERT tree parser on several GPUs or nodes: see docs/training.md.
(import 'stack_pointer_bert.jsonnet') + (import 'distributed.libsonnet')
