"""What `codas-gpu bench` measures. The longer comparisons in bench/ use the same parts."""
