"""Speed and memory benchmarks. Run them from a checkout, on an idle machine."""
