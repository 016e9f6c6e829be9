// Xia et al. 2019, Table 2. Unspecified details follow Ma et al. 2018: see docs/papers.md.
local treebank = 'https://raw.githubusercontent.com/UniversalDependencies/UD_Chinese-GSDSimp/eb3aed3';

(import 'common.libsonnet') {
  reader:: 'conllu_trees',
  word_dim:: 300,
  character_dim:: 50,
  tag_dim:: 50,
  character_embedder:: { type: 'character_cnn', embedding_dim: 50, num_filters: $.character_dim },
  // Dropout of whole word embeddings makes the parser robust to unknown words.
  vector_dropout:: { tokens: 0.33, characters: 0, pos: 0 },
  self_attention:: true,

  train_data_path: treebank + '/zh_gsdsimp-ud-train.conllu',
  validation_data_path: treebank + '/zh_gsdsimp-ud-dev.conllu',

  model+: {
    type: 'stack_pointer',
    text_field_embedder+: { element_dropout: 0.5 },
    attention: if $.self_attention then {
      type: 'residual_self_attention',
      input_dim: $.input_dim,
      // The largest of 4, 2 and 1 that divides `input_dim`: 4 with POS tags.
      num_heads: [heads for heads in [4, 2, 1] if $.input_dim % heads == 0][0],
    },
    encoder: {
      type: 'deep_bilstm',
      input_dim: $.input_dim,
      hidden_dim: 256,
      num_layers: 3,
      layer_dropout: 0.5,
    },
    dropout: 0.5,
    decoder: { hidden_dim: 256, separate_roles: true, residual: true },
    scorer: { arc_dim: 512, label_dim: 128, activation: 'elu' },
  },

  data_loader: { batch_sampler: { type: 'bucket', batch_size: 64, sorting_keys: ['tokens'] } },
  trainer+: {
    optimizer: { type: 'fused_adamw', lr: 1e-3, betas: [0.9, 0.9], weight_decay: 0.2 },
    moving_average: { type: 'weight_average', decay: 0.998 },
    learning_rate_scheduler: { type: 'decay_on_plateau', factor: 0.75, patience: 5 },
    grad_norm: 5,
    validation_metric: '+LAS',
    num_epochs: 50,
  },
}
