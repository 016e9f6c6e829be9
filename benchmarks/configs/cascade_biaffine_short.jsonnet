// The network of cascade_biaffine_fast on a quarter of its schedule, and so with less dropout.
(import '../../training_configs/cascade_biaffine_fast.jsonnet') {
  vector_dropout:: { tokens: 0.2, characters: 0.1, pos: 0.05 },
  model+: {
    encoder+: { input_dropout: 0.05, layer_dropout: 0.1, hidden_dropout: 0 },
    dropout: 0.1,
    scorer+: { dropout: 0.1 },
  },
  data_loader+: { batch_sampler+: { noise: 0.05 } },
  trainer+: { optimizer+: { weight_decay: 0.05 }, moving_average+: { decay: 0.99 }, num_epochs: 5 },
}
