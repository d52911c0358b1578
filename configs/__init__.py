"""The packaged presets, which `--config NAME` finds from any directory."""
