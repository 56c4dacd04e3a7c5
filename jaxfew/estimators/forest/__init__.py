"""`ForestClassifier`, and the rows that its trees are grown on."""
