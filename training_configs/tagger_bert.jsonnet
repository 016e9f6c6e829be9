// The segmenter and tagger on a pretrained encoder: see docs/text.md.
(import 'tagger.jsonnet') + (import 'pretrained.libsonnet') + {
  bigram_dim:: 0,
  model+: { encoder: { type: 'pass_through', input_dim: $.input_dim }, dropout: 0.1 },
  trainer+: { num_epochs: 1 },
}
