// The graph parser, sized and scheduled for a CPU: see docs/results.md.
(import 'cascade_biaffine.jsonnet') {
  word_dim:: 100,
  character_dim:: 150,
  tag_dim:: 50,
  character_embedder:: { type: 'character_cnn', embedding_dim: 100, num_filters: $.character_dim },
  vector_dropout:: { tokens: 0.33, characters: 0.2, pos: 0.1 },

  model+: {
    encoder+: {
      hidden_dim: 200,
      highway: false,
      input_dropout: 0.2,
      layer_dropout: 0.33,
      hidden_dropout: 0.33,
      update_dropout: 0,
    },
    dropout: 0.33,
    head_selection: 0.5,
    label_weight: 0.7,
    edge_threshold: 0.6,
    scorer+: { arc_dim: 200, label_dim: 100, diagonal_labels: false, dropout: 0.2 },
  },

  // The official files make over 300 such batches. A small treebank would get too few updates.
  data_loader: { batch_sampler: { type: 'word_budget', max_words: 1200, min_batches: 100 } },
  trainer+: {
    optimizer: { type: 'fused_adamw', lr: 4e-3, betas: [0.9, 0.95], weight_decay: 0.1 },
    moving_average+: { decay: 0.997 },
    learning_rate_scheduler: { type: 'linear_decay', warmup_steps: 50 },
    grad_norm: 5,
    num_epochs: 20,
  },
}
