// The tree parser, sized and scheduled for a CPU: see docs/results.md.
(import 'stack_pointer.jsonnet') {
  word_dim:: 100,
  character_dim:: 100,
  tag_dim:: 50,
  character_embedder+:: { embedding_dim: 64 },
  vector_dropout:: { tokens: 0.33, characters: 0.2, pos: 0.1 },
  self_attention:: false,

  model+: {
    text_field_embedder+: { element_dropout: 0 },
    encoder+: { hidden_dim: 200, layer_dropout: 0.33, hidden_dropout: 0.33 },
    dropout: 0.33,
    head_selection: 1,
    decoder: { hidden_dim: 160 },
    scorer+: { arc_dim: 200, label_dim: 64, dropout: 0.2 },
  },

  data_loader: { batch_sampler: { type: 'word_budget', max_words: 1500 } },
  trainer+: {
    optimizer: { type: 'fused_adamw', lr: 4e-3, betas: [0.9, 0.95], weight_decay: 0.05 },
    moving_average: { type: 'weight_average', decay: 0.997 },
    learning_rate_scheduler: { type: 'linear_decay', warmup_steps: 50 },
    num_epochs: 56,
  },
}
