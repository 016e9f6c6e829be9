// Needs the extra `models`, and SemEval-2015 files named with -o. It predicts no root, and its
// `f1` is unlabelled.
(import 'common.libsonnet') {
  dataset_reader: { type: 'semantic_dependencies' },
  train_data_path: 'train.sdp',
  validation_data_path: 'dev.sdp',
  model+: { type: 'graph_parser' },
  trainer+: { validation_metric: '+f1' },
}
