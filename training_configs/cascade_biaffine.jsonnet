// The network of Shen et al. 2019, section 4.2, on TEXTBOOKS and NEWS together: see docs/papers.md.
local task = 'https://raw.githubusercontent.com/HIT-SCIR/SemEval-2016/921da4871874b9aa2adea3ab6b9b2c754ea78a16';
local both_domains(pattern) = std.join(',', [task + pattern % domain for domain in ['text', 'news']]);
// The paper has 0.33, which is for a longer schedule.
local dropout = 0.2;

(import 'common.libsonnet') {
  reader:: 'semeval2016_graphs',
  word_dim:: 100,
  character_dim:: 400,
  tag_dim:: 100,
  character_embedder:: {
    type: 'character_lstm',
    embedding_dim: 100,
    hidden_dim: $.character_dim,
    dropout: dropout,
  },
  vector_dropout:: { tokens: 0.2, characters: 0.1, pos: 0.05 },
  gate:: true,

  train_data_path: both_domains('/train/%s.train.conll'),
  validation_data_path: both_domains('/validation/%s.valid.conll'),

  model+: {
    type: 'cascade_biaffine',
    encoder: {
      type: 'deep_bilstm',
      input_dim: $.input_dim,
      hidden_dim: 600,
      num_layers: 3,
      highway: true,
      input_dropout: dropout,
      layer_dropout: dropout,
      update_dropout: 0.2,
    },
    scorer: { arc_dim: 600, label_dim: 600, diagonal_labels: true, activation: 'elu', dropout: dropout },
    gate: $.gate,
    edge_threshold: 0.65,
    label_weight: 0.5,
    label_smoothing: 0.1,
  },

  // The official files make over 260 such batches. A smaller treebank would get too few updates.
  data_loader: {
    batch_sampler: { type: 'word_budget', max_words: 1500, min_batches: 200, noise: 0.05 },
  },
  trainer+: {
    // The paper has Adam at 0.001 with no momentum, which ends lower: see docs/results.md.
    optimizer: {
      type: 'fused_adamw',
      lr: 2e-3,
      betas: [0.9, 0.95],
      weight_decay: 0.1,
      // An edge score sums 600 x 600 weights, so at the full rate a step moves it by tens of logits.
      parameter_groups: [[['arc_biaffine'], { lr: 7e-4 }]],
    },
    moving_average: { type: 'weight_average', decay: 0.99 },
    learning_rate_scheduler: { type: 'linear_decay', warmup_steps: 100 },
    grad_norm: 1,
    validation_metric: '+LF',
    num_epochs: 6,
  },
}
