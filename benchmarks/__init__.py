"""`python -m benchmarks` measures speed; `frontier` and `miniature_ablation` measure success."""
