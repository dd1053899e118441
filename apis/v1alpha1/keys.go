package v1alpha1

// Prefix starts every label and annotation that Muster reads or writes.
const Prefix = "muster.dev/"

// LabelName is on every RunRecord: the name of its PodGroup or run, hashed only when too long for a label.
const LabelName = Prefix + "name"
