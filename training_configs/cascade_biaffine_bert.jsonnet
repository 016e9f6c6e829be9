// The graph parser on a pretrained encoder: see docs/training.md.
(import 'cascade_biaffine_fast.jsonnet') + (import 'pretrained.libsonnet') + {
  word_embedder+:: { last_layers: 8 },
  pretrained_rate:: 7e-5,

  model+: {
    edge_threshold: 0.8,
    scorer+: { arc_dim: 300, label_dim: 128, dropout: 0.1 },
    pair_labeler: { hidden_dim: 768, dropout: 0.35 },
  },

  data_loader+: { batch_sampler+: { max_words: 600 } },
}
