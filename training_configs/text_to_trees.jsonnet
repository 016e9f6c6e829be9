// One model from characters to trees, sized and scheduled for a CPU: see docs/text.md.
(import 'joint.libsonnet') {
  of_words:: import 'stack_pointer_fast.jsonnet',
  annotations+:: { xpos: 0.3, feats: 0.3, lemma: 0.3 },
  model+: { parser+: { spanning_tree: true, decoder+: { separate_roles: true, residual: true } } },
}
