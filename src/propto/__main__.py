"""`python -m propto`."""

from propto.cli import main

main(prog_name="propto")
