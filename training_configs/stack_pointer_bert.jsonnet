// The tree parser on a pretrained encoder: see docs/training.md.
(import 'stack_pointer_fast.jsonnet') + (import 'pretrained.libsonnet') + {
  model+: { scorer+: { arc_dim: 300, label_dim: 100, dropout: 0.1 } },
  trainer+: { num_epochs: 6 },
}
