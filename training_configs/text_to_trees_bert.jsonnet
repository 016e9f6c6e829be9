// One model from characters to trees, on a pretrained encoder: see docs/text.md.
(import 'text_to_trees.jsonnet') + (import 'joint_pretrained.libsonnet') + {
  pretrained_rate:: 8e-4,
  word_embedder+:: { last_layers: 6, adapter_rank: 48, frozen_layers: 3 },

  model+: {
    parser+: {
      spanning_tree: false,
      encoder+: { num_layers: 2, hidden_dim: 300, hidden_dropout: 0, layer_dropout: 0.25 },
      dropout: 0.25,
      decoder+: { hidden_dim: 256 },
      scorer+: { arc_dim: 300, label_dim: 100, dropout: 0.15 },
    },
  },

  trainer+: { num_epochs: 8 },
}
