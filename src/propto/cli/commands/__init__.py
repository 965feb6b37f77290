"""One module for each command, which it names `command`. Each imports the library only when it runs."""
