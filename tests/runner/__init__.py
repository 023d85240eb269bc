"""What `./dev test`, `./dev test-apps`, `./dev lint` and `./dev format` run."""
