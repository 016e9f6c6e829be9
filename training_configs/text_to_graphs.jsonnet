// One model from characters to graphs, sized and scheduled for a CPU: see docs/graphs.md.
(import 'joint.libsonnet') {
  of_words:: import 'cascade_biaffine_fast.jsonnet',
  export:: true,
  // A joint model of the same dimensions from which to initialize the encoders, or null.
  encoder_archive:: 'builtin',
  local copies_encoders = $.encoder_archive != null && $.source_archive == null,

  vocabulary+:
    if copies_encoders then { type: 'extend_inputs', archive_file: $.encoder_archive } else {},
  // With the dropout of the larger word-level parser, this network underfits the official files.
  vector_dropout+:: { tokens: 0.05, bigrams: 0.4 },
  model+: {
    encoder+: { dropout: 0.1 },
    dropout: 0.1,
    parser+: {
      encoder+: { hidden_dim: 110, input_dropout: 0.1, layer_dropout: 0.2, hidden_dropout: 0 },
      dropout: 0.15,
      // Graphs have about three times as many labels as trees, so the scorer is smaller.
      scorer+: { arc_dim: 128, label_dim: 64, dropout: 0.1 },
    },
    [if copies_encoders then 'initializer']: {
      regexes: [['^(?!parser\\.scorer)', { type: 'from_archive', archive_file: $.encoder_archive }]],
    },
  },
  trainer+: { optimizer+: { weight_decay: 0.05 }, num_epochs: 12 },
}
