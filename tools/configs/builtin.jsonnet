// The student of `xparse distill` that becomes `builtin`. It starts from the current one.
(import '../../training_configs/text_to_trees.jsonnet') {
  source_archive:: 'builtin',
  keep_scorer:: true,
  lexicon:: 'runs/data/lexicon.txt',
  annotations+:: { entities: 2 },
  // Only frequent new items are added, which keeps the archive small.
  vocabulary+: { min_count: { tokens: 4, bigrams: 8 } },
  model+: {
    parser+: {
      // Quantization to int8 adds two units, which makes the hidden size a multiple of 16.
      encoder+: { hidden_dim: 110 },
      confidence_temperature: 1.5,  // chosen with benchmarks.calibration on the dev file
    },
  },
  trainer+: { optimizer+: { lr: 2e-3 } },
}
