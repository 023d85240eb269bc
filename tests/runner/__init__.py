"""What `./dev test`, `./dev lint` and `./dev format` run."""
