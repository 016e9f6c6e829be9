// Needs the extra `models`. Its LAS excludes punctuation and keeps label subtypes.
local tree_config = import '../stack_pointer.jsonnet';

(import 'common.libsonnet') {
  dataset_reader: { type: 'universal_dependencies' },
  train_data_path: tree_config.train_data_path,
  validation_data_path: tree_config.validation_data_path,
  model+: { type: 'biaffine_parser' },
  trainer+: { validation_metric: '+LAS' },
}
