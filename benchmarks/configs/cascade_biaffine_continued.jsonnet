// A second learning rate cycle for the archive of `benchmarks.graph_table`, with the paper's dropout.
local dropout = 0.33;
local learning_rate = 1.5e-3;

(import '../../training_configs/cascade_biaffine.jsonnet') {
  source_archive:: 'runs/graph_table/cascade_biaffine-gate-1/model.tar.gz',
  keep_scorer:: true,
  character_embedder+:: { dropout: dropout },
  model+: { encoder+: { input_dropout: dropout, layer_dropout: dropout }, scorer+: { dropout: dropout } },
  trainer+: {
    optimizer+: { lr: learning_rate, parameter_groups: [[['arc_biaffine'], { lr: 0.35 * learning_rate }]] },
  },
}
