"""The one generator and shrinker. Values stay in the codec's form, so they serve every language."""
