"""``python -m refclean``, for when the command is not on the PATH."""

from refclean.cli.app import main

main()
